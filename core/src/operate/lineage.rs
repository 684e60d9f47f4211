//! Parents before children.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::Table;

/// Sorts keys, each given with its parents, into generations. Also returns the keys that fit into none: those in or
/// below a cycle, or below a parent that is not among the keys and `blocks`.
pub(super) fn generations<'a>(
    keys: impl Iterator<Item = (&'a str, &'a [String])>,
    blocks: &dyn Fn(&str) -> bool,
) -> (Vec<Vec<&'a str>>, BTreeSet<&'a str>) {
    let keys: BTreeMap<&str, &[String]> = keys.collect();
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
            next.extend((waits[child] == 0).then_some(*child));
        }
        generations.push(std::mem::replace(&mut ready, next));
    }
    (generations, waits.into_iter().filter(|(_, waits)| *waits > 0).map(|(key, _)| key).collect())
}

impl Table {
    /// These leases, parents first. Any that form a cycle come last.
    pub fn in_order<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Vec<Vec<String>> {
        let parents =
            |key: &'a String| (key, self.leases.get(key).map(|lease| lease.parent_keys()).unwrap_or_default());
        let keys: Vec<(&String, Vec<String>)> = keys.map(parents).collect();
        let (mut order, rest) = generations(keys.iter().map(|(key, parents)| (&***key, &**parents)), &|_| false);
        order.extend((!rest.is_empty()).then(|| rest.into_iter().collect()));
        order.into_iter().map(|keys| keys.into_iter().map(Into::into).collect()).collect()
    }

    /// The keys of each parent's children, whether or not the parent has a row.
    pub fn children(&self) -> BTreeMap<String, Vec<&String>> {
        let mut children: BTreeMap<String, Vec<&String>> = BTreeMap::new();
        for lease in self.leases.values() {
            lease.parent_keys().into_iter().for_each(|parent| children.entry(parent).or_default().push(&lease.key));
        }
        children
    }

    /// Every lease that comes after one of these.
    pub fn descendants<'a>(&'a self, keys: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
        let (children, mut found) = (self.children(), BTreeSet::new());
        let mut open: Vec<&String> = keys.collect();
        while let Some(parent) = open.pop() {
            open.extend(children.get(parent).into_iter().flatten().filter(|child| found.insert((**child).clone())));
        }
        found
    }
}
