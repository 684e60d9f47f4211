//! Sorting in little code.

use std::collections::BinaryHeap;

/// A heap sort, because `sort` and `sort_unstable` add 5 KB to the WASM modules for each type.
pub(crate) fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<BinaryHeap<T>>().into_sorted_vec()
}
