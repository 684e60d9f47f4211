//! A lease's serde form. Numbers that JavaScript would round, and positions, are text.
//!
//! It is written out because the derived reader is several times larger in WASM.

use std::{fmt, str::FromStr};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, Visitor},
    ser::SerializeStruct,
};
use serde_bytes::{ByteBuf, Bytes};

use super::Lease;
use crate::lease::{HashRange, Position};

fn parse<T: FromStr<Err: fmt::Display>, E: Error>(text: String) -> Result<T, E> {
    text.parse().map_err(E::custom)
}

struct Fields;

/// Takes the fields whose own serde form will do.
macro_rules! wire {
    ($($name:literal $field:ident),*) => {
        const NAMES: &[&str] =
            &["counter", "ownerSwitches", "checkpoint", "pendingCheckpoint", "pendingState", "hashRange", $($name),*];

        impl Serialize for Lease {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let ends = self.hash_range.map(|range| vec![range.start.to_string(), range.end.to_string()]);
                let mut out = serializer.serialize_struct("Lease", NAMES.len())?;
                out.serialize_field("counter", &self.counter.to_string())?;
                out.serialize_field("ownerSwitches", &self.owner_switches.to_string())?;
                out.serialize_field("checkpoint", &self.checkpoint.to_string())?;
                out.serialize_field("pendingCheckpoint", &self.pending_checkpoint.as_ref().map(Position::to_string))?;
                out.serialize_field("pendingState", &self.pending_state.as_deref().map(Bytes::new))?;
                out.serialize_field("hashRange", &ends.unwrap_or_default())?;
                $(out.serialize_field($name, &self.$field)?;)*
                out.end()
            }
        }

        fn read_field<'de, M: MapAccess<'de>>(lease: &mut Lease, name: &str, map: &mut M) -> Result<(), M::Error> {
            match name {
                "counter" => lease.counter = parse(map.next_value()?)?,
                "ownerSwitches" => lease.owner_switches = parse(map.next_value()?)?,
                "checkpoint" => lease.checkpoint = parse(map.next_value()?)?,
                "pendingCheckpoint" => lease.pending_checkpoint = map.next_value::<Option<_>>()?.map(parse).transpose()?,
                "pendingState" => lease.pending_state = map.next_value::<Option<_>>()?.map(ByteBuf::into_vec),
                "hashRange" => {
                    if let Ok([start, end]) = <[String; 2]>::try_from(map.next_value::<Vec<String>>()?) {
                        lease.hash_range = Some(HashRange { start: parse(start)?, end: parse(end)? });
                    }
                }
                $($name => lease.$field = map.next_value()?,)*
                _ => return Err(M::Error::custom(format_args!("a lease has no field {name:?}"))),
            }
            Ok(())
        }
    };
}

wire!(
    "key" key, "owner" owner, "checkpointOwner" checkpoint_owner, "cursor" cursor, "pendingCursor" pending_cursor,
    "takesCursors" takes_cursors, "parents" parents, "children" children, "stream" stream, "shardId" shard_id,
    "throughputKbps" throughput_kbps, "attributes" attributes, "concurrencyToken" concurrency_token,
    "lastCounterIncrementMs" last_counter_increment_ms, "handoffDeadlineMs" handoff_deadline_ms,
    "expiredOrUnassigned" expired_or_unassigned, "markedForSteal" marked_for_steal
);

impl<'de> Visitor<'de> for Fields {
    type Value = Lease;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a lease")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Lease, M::Error> {
        let mut lease = Lease::new("");
        while let Some(name) = map.next_key::<String>()? {
            read_field(&mut lease, &name, &mut map)?;
        }
        Ok(lease)
    }
}

impl<'de> Deserialize<'de> for Lease {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Lease, D::Error> {
        deserializer.deserialize_struct("Lease", NAMES, Fields)
    }
}
