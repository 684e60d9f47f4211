//! The keys that `--keys` and `--keys-file` name, and their weights. The core checks the list as a whole.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use leasekit::{
    Key,
    limits::{MAX_KEY_BYTES, MAX_KEYS, MAX_WEIGHT},
};

use crate::{failure::Failure, text};

pub fn from_flag(values: &[String]) -> Result<Vec<String>, Failure> {
    let pieces = values.iter().flat_map(|value| value.split([',', '\n', '\r']));
    clean(pieces, "item").map_err(|fault| Failure::Usage(format!("--keys {fault}")))
}

pub fn from_file(path: &Path) -> Result<Vec<String>, Failure> {
    let keys = text::read(path).and_then(|text| clean(text.split('\n'), "line"));
    keys.map_err(|fault| Failure::Usage(format!("the keys file {path:?} {fault}")))
}

/// `KEY=N`. A key can have equals signs of its own.
pub fn weight(text: &str) -> Result<(String, u32), String> {
    let parts =
        text.rsplit_once('=').and_then(|(key, weight)| Some((key.trim().to_owned(), weight.trim().parse().ok()?)));
    parts.ok_or_else(|| format!("write KEY=N, with a whole number from 1 to {MAX_WEIGHT}"))
}

/// It takes the weights that it has used out of `weights`.
pub fn weigh(keys: Vec<String>, weights: &mut BTreeMap<String, u32>) -> Vec<Key> {
    keys.into_iter().map(|key| weights.remove(&key).into_iter().fold(Key::new(key), Key::weight)).collect()
}

pub fn with_weights(keys: Vec<String>, weights: Vec<(String, u32)>) -> Result<Vec<Key>, Failure> {
    let mut weights = BTreeMap::from_iter(weights);
    let keys = weigh(keys, &mut weights);
    match weights.first_key_value() {
        Some((key, _)) => {
            Err(Failure::Usage(format!("--weight names {key:?}, which is not among the keys; list it too")))
        }
        None => Ok(keys),
    }
}

fn clean<'a>(pieces: impl Iterator<Item = &'a str>, unit: &str) -> Result<Vec<String>, String> {
    // Joined files leave byte order marks inside, and text copied from the web has zero-width spaces.
    let is_padding = |letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}');
    let (mut keys, mut seen) = (Vec::new(), HashSet::new());
    for (key, number) in pieces.map(|piece| piece.trim_matches(is_padding)).zip(1..) {
        match key.len() {
            0 => {}
            _ if !seen.insert(key) => {}
            _ if seen.len() > MAX_KEYS => {
                return Err(format!(
                    "has more than {MAX_KEYS} keys at {unit} {number}; group them, or use several stores"
                ));
            }
            1..=MAX_KEY_BYTES => keys.push(key.to_owned()),
            size => return Err(format!("has a key of {size} bytes at {unit} {number}; shorten it to {MAX_KEY_BYTES}")),
        }
    }
    if keys.is_empty() { Err("has no keys; give one, or leave the flag out".into()) } else { Ok(keys) }
}
