//! The Kinesis Producer Library's aggregates: a magic number, a protobuf message, and the message's MD5.

use md5::{Digest, Md5};

use super::Record;
use crate::lease::HashRange;

const MAGIC: [u8; 4] = [0xf3, 0x89, 0x9a, 0xc2];
const DIGEST_BYTES: usize = 16;

/// What a record turned out to be.
#[derive(Debug)]
pub(super) enum Contents {
    Plain,
    /// Those that belong to this shard, and how many do not. After a reshard, the producer reports the first as
    /// delivered and sends only the others again.
    Parts(Vec<Record>, usize),
    /// It has the magic number, but cannot be taken apart.
    Damaged,
}

pub(super) fn open(record: &Record, shard: Option<HashRange>) -> Contents {
    let Some(rest) = record.data.strip_prefix(&MAGIC).filter(|rest| rest.len() > DIGEST_BYTES) else {
        return Contents::Plain;
    };
    let (message, digest) = rest.split_at(rest.len() - DIGEST_BYTES);
    if md5(message) != digest {
        return Contents::Damaged;
    }
    split(record, message, shard).unwrap_or(Contents::Damaged)
}

fn md5(bytes: &[u8]) -> [u8; DIGEST_BYTES] {
    Md5::digest(bytes).into()
}

fn split(whole: &Record, message: &[u8], shard: Option<HashRange>) -> Option<Contents> {
    let (mut partition_keys, mut hash_keys, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
    read_fields(message, &mut |number, value| match (number, value) {
        (1, Field::Bytes(key)) => partition_keys.push(key),
        (2, Field::Bytes(key)) => hash_keys.push(key),
        (3, Field::Bytes(body)) => bodies.push(body),
        _ => {}
    })?;

    let (mut parts, mut outside) = (Vec::with_capacity(bodies.len()), 0);
    for (index, body) in bodies.into_iter().enumerate() {
        let (mut partition_key, mut hash_key, mut data) = (None, None, None);
        read_fields(body, &mut |number, value| match (number, value) {
            (1, Field::Number(index)) => partition_key = Some(index),
            (2, Field::Number(index)) => hash_key = Some(index),
            (3, Field::Bytes(bytes)) => data = Some(bytes),
            _ => {}
        })?;
        let partition_key = look_up(&partition_keys, partition_key?)?;
        let explicit_hash_key = match hash_key {
            Some(index) => Some(look_up(&hash_keys, index)?),
            None => None,
        };
        let hash = match &explicit_hash_key {
            Some(digits) => digits.parse().ok()?,
            None => u128::from_be_bytes(md5(partition_key.as_bytes())),
        };
        let data = data?;
        if shard.is_some_and(|shard| hash < shard.start || hash > shard.end) {
            outside += 1;
            continue;
        }
        parts.push(Record {
            lease_key: whole.lease_key.clone(),
            sequence_number: whole.sequence_number.clone(),
            sub_sequence_number: index.try_into().ok()?,
            partition_key,
            explicit_hash_key,
            arrived_at_ms: whole.arrived_at_ms,
            data: data.to_vec(),
        });
    }
    Some(Contents::Parts(parts, outside))
}

/// Every part gets a copy of its key, so a key longer than Kinesis allows could multiply a record's size.
fn look_up(table: &[&[u8]], index: u64) -> Option<String> {
    let key = table.get(usize::try_from(index).ok()?).filter(|key| key.len() <= 1024)?;
    Some(String::from_utf8_lossy(key).into_owned())
}

enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Passes on each field of a protobuf message, with its number. `None` if the message is malformed.
fn read_fields<'a>(mut message: &'a [u8], each: &mut dyn FnMut(u64, Field<'a>)) -> Option<()> {
    while !message.is_empty() {
        let tag = read_varint(&mut message).filter(|tag| tag >> 3 != 0)?;
        match tag & 7 {
            0 => each(tag >> 3, Field::Number(read_varint(&mut message)?)),
            1 => message = message.get(8..)?,
            2 => {
                let length = read_varint(&mut message)?.try_into().ok()?;
                each(tag >> 3, Field::Bytes(message.split_off(..length)?));
            }
            5 => message = message.get(4..)?,
            _ => return None,
        }
    }
    Some(())
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
