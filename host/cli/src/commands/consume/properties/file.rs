//! Reading a properties file, and its values as KCL reads them. An error completes a sentence about the file.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path, str::FromStr};

use encoding_rs::UTF_8;
use java_properties::PropertiesIter;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// KCL takes the keys of these parts of its configuration both with and without the part's name.
const PARTS: [&str; 4] = [
    "pollingConfig.",
    "gracefulLeaseHandoffConfigBean.",
    "coordinatorStateTableConfigBean.",
    "workerMetricStatsTableConfigBean.",
];
/// KCL takes this start of a key in any case.
const PROVIDER: &str = "AwsCredentialsProvider";

pub struct Properties {
    /// The keys that have not been asked for.
    values: BTreeMap<String, String>,
    known: Vec<String>,
}

fn plain_key(key: &str) -> String {
    match key.split_at_checked(PROVIDER.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(PROVIDER) => [PROVIDER, rest].concat(),
        _ => PARTS.iter().find_map(|part| key.strip_prefix(part)).unwrap_or(key).into(),
    }
}

impl Properties {
    pub fn read(path: &Path) -> Result<Properties, String> {
        let mut bytes = Vec::new();
        let read = |file: File| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
        if File::open(path).and_then(read).map_err(|it| format!("cannot be read: {it}"))? as u64 > MAX_FILE_BYTES {
            return Err("is larger than 1 MiB; check that it is the right file".into());
        }
        // Java's own encoding is Latin-1, which does no harm in a comment.
        let (text, ..) = UTF_8.decode(&bytes);
        if text.contains('\0') {
            return Err("is not UTF-8 text; save it as UTF-8".into());
        }
        let mut values = BTreeMap::new();
        let add = |key: String, value: String| _ = values.insert(plain_key(&key), value.trim().to_owned());
        PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8)
            .read_into(add)
            .map_err(|it| format!("is damaged: {it}"))?;
        values.retain(|_, value| !value.is_empty());
        Ok(Properties { values, known: Vec::new() })
    }

    /// Whether a key that has not been asked for has a value other than 0.
    pub fn sets(&self, key: &str) -> bool {
        self.values.get(key).is_some_and(|value| value != "0")
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        self.known.push(key.into());
        match self.values.remove(key) {
            Some(value) if value.contains(char::REPLACEMENT_CHARACTER) => {
                Err(format!("has a value for {key} that is not UTF-8; save it as UTF-8"))
            }
            value => Ok(value),
        }
    }

    pub fn required(&mut self, key: &str) -> Result<String, String> {
        self.text(key)?.ok_or_else(|| format!("lacks {key}; add it"))
    }

    /// The value of keys that set the same thing. Which of them KCL would follow depends on the version of Java.
    pub fn agreed(&mut self, keys: &[&str]) -> Result<Option<String>, String> {
        let mut found: Option<(&str, String)> = None;
        for key in keys {
            match (&found, self.text(key)?) {
                (Some((first, known)), Some(value)) if *known != value => {
                    return Err(format!("has {first} and {key}, which differ, and KCL may follow either; remove one"));
                }
                (_, value) => found = found.or(value.map(|value| (*key, value))),
            }
        }
        Ok(found.map(|(_, value)| value))
    }

    pub fn number<T: FromStr>(&mut self, key: &str) -> Result<Option<T>, String> {
        let parse = |value: String| value.parse().map_err(|_| format!("has {value:?} for {key}; give a whole number"));
        self.text(key)?.map(parse).transpose()
    }

    /// A number for which KCL takes 0 to mean the default.
    pub fn nonzero<T: FromStr + Default + PartialEq>(&mut self, key: &str) -> Result<Option<T>, String> {
        Ok(self.number(key)?.filter(|number| *number != T::default()))
    }

    /// One of `words`, in any case.
    pub fn word(&mut self, key: &str, words: &[&'static str]) -> Result<Option<&'static str>, String> {
        let Some(value) = self.text(key)? else { return Ok(None) };
        let word = words.iter().find(|word| word.eq_ignore_ascii_case(&value));
        word.map(|word| Some(*word)).ok_or_else(|| format!("has {value:?} for {key}; give one of {}", words.join(", ")))
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, String> {
        let Some(value) = self.text(key)? else { return Ok(None) };
        match &*value.to_lowercase() {
            "true" | "yes" | "y" | "on" | "1" => Ok(Some(true)),
            "false" | "no" | "n" | "off" | "0" => Ok(Some(false)),
            _ => Err(format!("has {value:?} for {key}; give true or false")),
        }
    }

    /// The keys that are left, unless one of them is a known key in the wrong case.
    pub fn rest(self) -> Result<Vec<String>, String> {
        for key in self.values.keys() {
            if let Some(known) = self.known.iter().find(|known| known.eq_ignore_ascii_case(key)) {
                return Err(format!("has the key {key:?}, which KCL does not know; write {known}, or remove it"));
            }
        }
        Ok(self.values.into_keys().collect())
    }
}
