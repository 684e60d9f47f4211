//! Checking a list of keys.

use crate::{
    base::{
        InvalidSetting,
        hash::Map,
        limits::{MAX_KEYS, MAX_PARENTS, MAX_WEIGHT},
        lineage::generations,
        setting::key_fault,
        text::excerpt,
    },
    fleet::view::Listed,
    worker::{Key, settings::require_heartbeats},
};

#[derive(Debug, Default)]
pub(in crate::worker) struct KeyList<'a> {
    /// Each sound key once, with all the parents and the largest weight that any mention gives it.
    pub keys: Map<&'a str, Listed>,
    /// Each key that is left out or has lost its weight, with why.
    pub faults: Vec<(&'a str, String)>,
}

impl<'a> KeyList<'a> {
    /// It fails only for what is wrong with the list as a whole.
    pub fn read(keys: &'a [Key], has_heartbeats: bool) -> Result<KeyList<'a>, InvalidSetting> {
        let (mut list, mut unsound) = (KeyList::default(), Vec::new());
        for (index, Key { key, parents, weight }) in keys.iter().enumerate() {
            let Listed { parents: known, weight: heaviest } = list.keys.entry(key).or_default();
            let mut fault = key_fault(key);
            for parent in parents {
                fault = fault.or_else(|| key_fault(parent));
                if fault.is_none() && !known.contains(parent) {
                    known.push(parent.clone());
                    fault = (known.len() > MAX_PARENTS)
                        .then(|| format!("the key {:?} has more than {MAX_PARENTS} parents", excerpt(key)));
                }
            }
            if let Some(fault) = fault {
                list.faults.push((key, format!("at index {index}, {fault}")));
                unsound.push(&**key);
            } else if let Some(weight) = weight.filter(|weight| !(1..=MAX_WEIGHT.into()).contains(weight)) {
                list.faults
                    .push((key, format!("the weight of {:?} is {weight}; choose 1 to {MAX_WEIGHT}", excerpt(key))));
            } else if let Some(weight) = *weight {
                require_heartbeats("a weight", has_heartbeats)?;
                *heaviest = (weight as u32).max(*heaviest);
            }
            if list.keys.len() > MAX_KEYS {
                let fault = format!("there are more than {MAX_KEYS} keys; group them, or use several tables");
                return Err(InvalidSetting(fault));
            }
        }
        for key in unsound {
            list.keys.swap_remove(key);
        }
        let children = list.keys.iter().filter(|(_, it)| !it.parents.is_empty()).map(|(key, it)| (*key, &*it.parents));
        let stuck: Vec<String> = generations(children, &|_| false).1.into_iter().map(Into::into).collect();
        for (key, _) in stuck.iter().filter_map(|key| list.keys.swap_remove_entry(&**key)) {
            list.faults.push((key, format!("the key {:?} could never start: its parents form a cycle", excerpt(key))));
        }
        Ok(list)
    }

    /// Fails with its first fault, if it has one.
    pub fn require_sound(self) -> Result<KeyList<'a>, InvalidSetting> {
        match self.faults.first() {
            Some((_, fault)) => Err(InvalidSetting(fault.clone())),
            None => Ok(self),
        }
    }
}
