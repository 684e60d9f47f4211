//! Parents before children.

use std::collections::{BTreeMap, BTreeSet};

/// Sorts keys, each given with its parents, into generations. Also returns the keys that fit into none: those in or
/// below a cycle, or below a parent that is not among the keys and `blocks`.
pub(crate) fn generations<'a>(
    given: impl Iterator<Item = (&'a str, &'a [String])>,
    blocks: &dyn Fn(&str) -> bool,
) -> (Vec<Vec<&'a str>>, BTreeSet<&'a str>) {
    // `collect` would add a sort to the WASM modules.
    let mut keys: BTreeMap<&str, &[String]> = BTreeMap::new();
    keys.extend(given);
    let mut waits: BTreeMap<&str, usize> = BTreeMap::new();
    let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (key, parents) in &keys {
        for parent in parents.iter().filter(|parent| keys.contains_key(&***parent) || blocks(parent)) {
            *waits.entry(key).or_default() += 1;
            children.entry(parent).or_default().push(key);
        }
    }
    let mut generations = Vec::new();
    let mut ready: Vec<&str> = keys.keys().copied().filter(|key| !waits.contains_key(key)).collect();
    while !ready.is_empty() {
        let mut next = Vec::new();
        for child in ready.iter().filter_map(|parent| children.get(parent)).flatten() {
            waits.entry(child).and_modify(|waits| *waits -= 1);
            if waits[child] == 0 {
                next.push(*child);
            }
        }
        generations.push(std::mem::replace(&mut ready, next));
    }
    (generations, waits.into_iter().filter(|(_, waits)| *waits > 0).map(|(key, _)| key).collect())
}
