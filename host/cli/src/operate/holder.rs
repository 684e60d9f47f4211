//! `leasekit holder`.

use clap::Args;
use leasekit::Buckets;
use serde_json::json;

use super::{
    Table,
    screen::{self, escape},
};
use crate::{failure::Failure, flags::buckets};

const DETAILS: &str = "It prints the holder's id and, after a tab, its address if it states one; or nothing if nobody holds the key. The JSON \
has key, holder and address, of which the last two can be null. The answer is a hint: the key can move at any time.

Exit status:
  0  It has answered
  1  The store is unusable
  2  A flag is wrong
  3  The key's row is damaged

Examples:
  leasekit holder tenant-42 --store dynamodb://billing --json
  leasekit holder user-90210 --buckets 256";

/// Print which worker holds a key, and its address
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Holder {
    /// The lease
    #[arg(value_name = "KEY")]
    key: String,
    /// Take KEY for any text, and look up the one of N buckets that it belongs to. N must be the fleet's
    #[arg(long, value_name = "N", value_parser = buckets, allow_hyphen_values = true)]
    buckets: Option<Buckets>,
    #[command(flatten)]
    table: Table,
}

impl Holder {
    pub async fn execute(self) -> Result<(), Failure> {
        let operate = self.table.operate().await?;
        let (found, key) = match self.buckets {
            Some(buckets) => (operate.holder_in(buckets, &self.key).await?, buckets.key_of(&self.key)),
            None => (operate.holder(&self.key).await?, self.key),
        };
        let (holder, address) = found.map_or((None, None), |found| (Some(found.holder), found.address));
        if self.table.json {
            screen::print(&screen::json(&json!({ "key": key, "holder": holder, "address": address })))?;
        } else if holder.is_some() {
            let fields: Vec<String> = holder.iter().chain(&address).map(|text| escape(text)).collect();
            screen::print(&[fields.join("\t")])?;
        }
        Ok(())
    }
}
