//! The operator alone, so that a worker does not load it.

use serde::Deserialize;

use super::{Exported, Refusal, Wire};
use crate::{
    Now,
    base::Machine,
    operate::{Diagnosis, Job, Operator, Settings, Status},
    store::{Rounds, RoundsAction, Row},
};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "OperatorSettings"))]
#[serde(deny_unknown_fields)]
struct Operation {
    job: Job,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Option<serde_json::Map<String, serde_json::Value>>", !default))]
    settings: Settings,
}

module! {
    /// The operator's jobs.
    Operate;

    kinds {
        operator(operation: Operation as "{ job: Job; settings: object }", seed) -> Rounds<Operator> =
            Rounds::new(Operator::new(operation.job, operation.settings, seed).map_err(Refusal::words)?);
    }

    functions {
        statusOfRows(rows: Vec<Row>) -> Status as "unknown", large = Status::from_rows(&rows);
        diagnosisOfRows(rows: Vec<Row>) -> Diagnosis as "unknown", large = Diagnosis::new(Status::from_rows(&rows), false);
    }
}

impl<W: Wire> Exported<W> for Rounds<Operator> {
    fn step(&mut self, now: Now, mut input: W) -> Result<W, Refusal> {
        let step = Machine::step(self, now, input.read_input()?);
        let has_requests = step.actions.iter().any(|action| matches!(action, RoundsAction::Send { .. }));
        Ok(if has_requests { W::write(&step) } else { W::write_large(&step) })
    }

    fn query(&mut self, _: Now, _: &str, _: &W) -> Result<W, Refusal> {
        Err(Refusal::words("an operator answers no question"))
    }
}

#[cfg(test)]
impl super::typescript::Interface for Rounds<Operator> {
    fn declare(types: &mut super::typescript::Declarations) -> &'static str {
        types.name::<(Job, crate::operate::Error)>();
        "Rounds<unknown, unknown, OperatorError>"
    }
}

#[cfg(test)]
impl super::schema::Described for Rounds<Operator> {
    fn describe(kind: &str, schemas: &mut super::schema::Schemas) {
        use serde_json::Value;

        schemas.steps::<crate::store::RoundsInput, RoundsAction<Value, Value, crate::operate::Error>>(kind);
    }
}
