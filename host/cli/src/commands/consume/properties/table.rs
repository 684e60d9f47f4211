//! What a properties file asks for to keep the lease table from being lost.

use std::time::Duration;

use aws_sdk_dynamodb::{
    Client,
    error::{DisplayErrorContext, ProvideErrorMetadata},
    types::{
        AttributeDefinition, BillingMode, KeySchemaElement, KeyType, PointInTimeRecoverySpecification,
        ScalarAttributeType,
    },
};
use leasekit::Store;
use leasekit_core::lease::attribute::KEY;

use super::file::Properties;
use crate::failure::Failure;

const PROTECTION_KEY: &str = "leaseTableDeletionProtectionEnabled";
const RECOVERY_KEY: &str = "leaseTablePitrEnabled";
/// A new table takes some seconds to allow backups. This is how many are waited for.
const RECOVERY_TRIES: u32 = 120;

#[derive(Default)]
pub struct Safeguards {
    has_protection: bool,
    has_recovery: bool,
}

fn failure(operation: &str, key: &str, error: impl ProvideErrorMetadata + std::error::Error) -> Failure {
    let cause = match error.code() {
        Some(code) => format!("{code}: {}", error.message().unwrap_or_default()),
        None => DisplayErrorContext(&error).to_string(),
    };
    Failure::Unusable(format!(
        "DynamoDB {operation} failed ({cause}); allow dynamodb:{operation} on the table, or remove {key}"
    ))
}

impl Safeguards {
    pub fn read(file: &mut Properties) -> Result<Safeguards, String> {
        let mut is_on = |key| file.flag(key).map(|value| value == Some(true));
        Ok(Safeguards { has_protection: is_on(PROTECTION_KEY)?, has_recovery: is_on(RECOVERY_KEY)? })
    }

    /// As in KCL, only a table that is created gets protection from deletion, and any table gets recovery.
    pub async fn apply(&self, client: &Client, table: &str, store: &dyn Store, creates: bool) -> Result<(), Failure> {
        if !self.has_protection && !self.has_recovery {
            return Ok(());
        }
        // A client in the wrong region must create nothing.
        store.open_existing().await.map_err(leasekit::Error::from)?;
        if self.has_protection && creates {
            create_protected(client, table).await?;
        }
        if self.has_recovery {
            store.open().await.map_err(leasekit::Error::from)?;
            enable_recovery(client, table).await?;
        }
        Ok(())
    }
}

async fn create_protected(client: &Client, table: &str) -> Result<(), Failure> {
    match client.describe_table().table_name(table).send().await {
        Ok(_) => return Ok(()),
        Err(error) if error.code() == Some("ResourceNotFoundException") => {}
        Err(error) => return Err(failure("DescribeTable", PROTECTION_KEY, error)),
    }
    let key = KeySchemaElement::builder().attribute_name(KEY).key_type(KeyType::Hash);
    let kind = AttributeDefinition::builder().attribute_name(KEY).attribute_type(ScalarAttributeType::S);
    let call = (client.create_table().table_name(table).billing_mode(BillingMode::PayPerRequest))
        .key_schema(key.build().expect("it has both members"))
        .attribute_definitions(kind.build().expect("it has both members"))
        .deletion_protection_enabled(true);
    match call.send().await {
        Ok(_) => tracing::info!("created the DynamoDB table {table:?}; if one should exist, check its name"),
        Err(error) if error.code() == Some("ResourceInUseException") => {}
        Err(error) => return Err(failure("CreateTable", PROTECTION_KEY, error)),
    }
    Ok(())
}

async fn enable_recovery(client: &Client, table: &str) -> Result<(), Failure> {
    let wish = PointInTimeRecoverySpecification::builder().point_in_time_recovery_enabled(true);
    let call = (client.update_continuous_backups().table_name(table))
        .point_in_time_recovery_specification(wish.build().expect("it has its one required member"));
    let mut tries = 0;
    while let Err(error) = call.clone().send().await {
        tries += 1;
        if error.code() != Some("ContinuousBackupsUnavailableException") || tries == RECOVERY_TRIES {
            return Err(failure("UpdateContinuousBackups", RECOVERY_KEY, error));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
