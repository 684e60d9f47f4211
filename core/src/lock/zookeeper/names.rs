//! What the name of a node says about it.

/// What the names in a mutex's `leases` have before their number.
pub(super) const LEASE: &str = "lease-";

/// Curator orders a line by the text after the last marker.
pub(super) fn rank<'a>(name: &'a str, marker: &str) -> &'a str {
    name.rsplit_once(marker).map_or(name, |(_, number)| number)
}

/// Whether a node stands in the line with this marker. Other children belong to longer names, or to other recipes.
pub(super) fn is_in_line(name: &str, marker: &str) -> bool {
    name.rsplit_once(marker).is_some_and(|(_, number)| number.len() >= 10 && number.parse::<i32>().is_ok())
}

/// At its limit a folder's counter repeats or turns negative, and then tells nothing about who came first.
pub(super) fn is_in_order(name: &str, marker: &str) -> bool {
    is_in_line(name, marker) && rank(name, marker).parse().is_ok_and(|number: i32| (0..i32::MAX).contains(&number))
}

/// Whether a node is named like a contender of any recipe in Curator, kazoo or ZooKeeper itself.
pub(super) fn is_contender(name: &str) -> bool {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let last_word = stem.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '-').rsplit('-').next();
    name.len() >= stem.len() + 10
        && (stem.starts_with("_c_") || stem.ends_with("__") || matches!(last_word, Some("lock" | "latch" | "n_" | "x")))
}
