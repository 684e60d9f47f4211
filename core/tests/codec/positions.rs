use leasekit_core::lease::Position;
use proptest::prelude::*;

fn position(text: &str) -> Position {
    text.parse().unwrap()
}

#[test]
fn positions_are_in_kcls_order() {
    let wide = "49681468096145619591444338967630282339624140417118765074";
    let order = ["AT_TIMESTAMP", "TRIM_HORIZON", "LATEST", "0", "9", "9:1", "9:10", "010", wide, "SHARD_END"];
    assert!(order.map(position).is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn a_sentinel_has_no_sub_sequence() {
    assert_eq!(Position::new("SHARD_END", 5).unwrap().to_string(), "SHARD_END");
}

#[test]
fn other_text_is_refused() {
    for text in
        ["", "latest", "-1", "+1", "1.0", " 1", "1:", ":1", "1:+2", "1:2:3", "LATEST:1", "１", "1:9223372036854775808"]
    {
        assert!(text.parse::<Position>().is_err(), "{text:?}");
    }
}

proptest! {
    #[test]
    fn numbers_compare_by_value(a: (u128, u32), b: (u128, u32), zeros in 0..3usize) {
        let padded = position(&format!("{}{}:{}", "0".repeat(zeros), a.0, a.1));
        prop_assert_eq!(padded.cmp(&position(&format!("{}:{}", b.0, b.1))), a.cmp(&b));
        prop_assert_eq!(position(&padded.to_string()), padded);
    }
}
