//! The drivers whose transactions leasekit can take part in.

use leasekit_core::stores::postgres::{Fault, Statement};
use tokio_postgres::{Client, GenericClient, types::Type};

use super::{TransactionError, connection::fault};
use crate::base::error::BoxError;

/// An open transaction: `&transaction` of tokio-postgres, or `&mut transaction` of sqlx with the feature `sqlx`.
/// Any other takes [`with_function`].
pub trait InTransaction: sealed::Run {}

impl<T: sealed::Run> InTransaction for T {}

pub(super) type Outcome = Result<String, (Fault, TransactionError)>;

mod sealed {
    pub trait Run {
        /// Returns the statement's answer, if it has one.
        fn run(&mut self, statement: &super::Statement) -> impl Future<Output = super::Outcome> + Send;
    }
}

impl<T: GenericClient> sealed::Run for &T {
    fn run(&mut self, statement: &Statement) -> impl Future<Output = Outcome> + Send {
        run(self.client(), statement)
    }
}

impl sealed::Run for &mut tokio_postgres::Transaction<'_> {
    fn run(&mut self, statement: &Statement) -> impl Future<Output = Outcome> + Send {
        run(self.client(), statement)
    }
}

impl sealed::Run for &mut Client {
    fn run(&mut self, statement: &Statement) -> impl Future<Output = Outcome> + Send {
        run(self, statement)
    }
}

async fn run(client: &Client, statement: &Statement) -> Outcome {
    let values: Vec<_> = statement.parameter.iter().map(|text| (text as _, Type::TEXT)).collect();
    match client.query_typed(&statement.text, &values).await {
        Ok(rows) => Ok(rows.last().and_then(|row| row.try_get(0).ok()).unwrap_or_default()),
        Err(error) => Err((fault(&error), TransactionError::Database(error))),
    }
}

/// The transaction of any other driver. `run` gets a statement and the texts for its parameters, and runs it in that
/// transaction. It returns the first column of the first row, or an empty text.
pub fn with_function<F>(run: impl FnMut(String, Vec<String>) -> F + Send) -> impl InTransaction + Send
where
    F: Future<Output = Result<String, SqlError>> + Send,
{
    Function(run)
}

/// Why the statement of [`with_function`] has failed.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct SqlError {
    sqlstate: String,
    #[source]
    error: BoxError,
}

impl SqlError {
    /// `sqlstate` is empty if the server has not answered.
    pub fn new(sqlstate: impl Into<String>, error: impl Into<BoxError>) -> SqlError {
        SqlError { sqlstate: sqlstate.into(), error: error.into() }
    }
}

struct Function<R>(R);

impl<R: FnMut(String, Vec<String>) -> F + Send, F: Future<Output = Result<String, SqlError>> + Send> sealed::Run
    for Function<R>
{
    async fn run(&mut self, statement: &Statement) -> Outcome {
        self.0(statement.text.clone(), statement.parameter.iter().cloned().collect()).await.map_err(|error| {
            (Fault { code: error.sqlstate.clone(), message: error.to_string() }, TransactionError::Function(error))
        })
    }
}

#[cfg(feature = "sqlx")]
mod of_sqlx {
    use sqlx::{AssertSqlSafe, PgConnection, Postgres, Row};

    use super::{Fault, Outcome, Statement, TransactionError, sealed::Run};

    impl Run for &mut sqlx::Transaction<'_, Postgres> {
        fn run(&mut self, statement: &Statement) -> impl Future<Output = Outcome> + Send {
            run(self, statement)
        }
    }

    impl Run for &mut PgConnection {
        fn run(&mut self, statement: &Statement) -> impl Future<Output = Outcome> + Send {
            run(self, statement)
        }
    }

    async fn run(connection: &mut PgConnection, statement: &Statement) -> Outcome {
        // PgBouncer would lose a statement with a name.
        let query = sqlx::query(AssertSqlSafe(&*statement.text)).persistent(false);
        match statement.parameter.iter().fold(query, |query, text| query.bind(text)).fetch_optional(connection).await {
            Ok(row) => Ok(row.and_then(|row| row.try_get(0).ok()).unwrap_or_default()),
            Err(error) => {
                let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default().into();
                Err((Fault { code, message: error.to_string() }, TransactionError::Sqlx(error)))
            }
        }
    }
}
