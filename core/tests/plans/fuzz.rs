//! Mutations of real input, from a fixed seed. `LEASEKIT_FUZZ_RUNS` and `LEASEKIT_FUZZ_SEED` make a longer or another run.

use leasekit_core::{
    lease::{Position, decode},
    plan::{MemoStatus, Page, Planner, plan},
    store::{Outcome, Row, apply},
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

use crate::support::*;

const SCAN: &str = include_str!("sample-scan.json");
const SHARD: &str = r#"{"leaseKey":{"S":"1:s:2:shardId-1"},"leaseCounter":{"N":"98"},"leaseOwner":{"S":"a"},
    "checkpointOwner":{"S":"b"},"ownerSwitchesSinceCheckpoint":{"N":"0"},"checkpoint":{"S":"4968146804616964960153"},
    "checkpointSubSequenceNumber":{"N":"3"},"pendingCheckpoint":{"S":"LATEST"},"pendingCheckpointState":{"B":"AAE="},
    "parentShardId":{"SS":["shardId-0"]},"startingHashKey":{"S":"0"},"endingHashKey":{"S":"42"},"streamName":{"S":"s"},
    "throughputKBps":{"N":"0.2"},"leasekitDurationMs":{"N":"10000"},"leasekitLeaving":{"BOOL":true}}"#;
const TOKENS: [&str; 20] = [
    "\"",
    "\\",
    "{",
    "}",
    "[",
    ":",
    "-",
    "0",
    "é",
    "\\ud800",
    "\\u0000",
    "null",
    "1e999",
    "SHARD_END",
    "me",
    "N",
    "SS",
    "9223372036854775807",
    "18446744073709551616",
    "340282366920938463463374607431768211456",
];

fn compact_page() -> &'static str {
    let items = SCAN.split_once('[').unwrap().1;
    format!(r#"{{"Count":6,"Items":[{SHARD},{items}"#).replace([' ', '\n'], "").leak()
}

fn config() -> Config {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().expect(name));
    let (cases, rng_seed) =
        (setting("LEASEKIT_FUZZ_RUNS", 3_000), RngSeed::Fixed(setting("LEASEKIT_FUZZ_SEED", 1).into()));
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}

/// Half the edits replace what is between two quotes, which leaves the JSON sound and so reaches further.
fn mutated(seed: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let insert = prop_oneof![3 => select(&TOKENS[..]).prop_map(Vec::from), 1 => vec(any::<u8>(), 0..3)];
    vec((any::<Index>(), 0..8usize, insert), 1..4).prop_map(move |edits| {
        let mut bytes = Vec::from(seed);
        for (at, length, insert) in edits {
            let quotes: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at] == b'"').collect();
            let range = if length >= 4 && quotes.len() >= 2 {
                let pair = 2 * at.index(quotes.len() / 2);
                quotes[pair] + 1..quotes[pair + 1]
            } else {
                let at = at.index(bytes.len() + 1);
                at..bytes.len().min(at + length)
            };
            bytes.splice(range, insert);
        }
        bytes
    })
}

fn text(seed: &'static str) -> impl Strategy<Value = String> {
    mutated(seed).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_item_is_a_lease_that_its_take_applies_to_or_a_problem(item in text(SHARD), kcl in any::<bool>()) {
        let row = Row::from(item);
        let settings = me(|it| it.planner = if kcl { Planner::Kcl } else { Planner::Balanced });
        let scan = [Page::Rows { rows: vec![row.clone()], next: None }];
        let seen = plan(&settings, &scan, T, None).unwrap();
        let later = plan(&settings, &scan, T + 90_000_000, Some(&seen.memo)).unwrap();
        prop_assert!(decode(&row).is_ok() || (later.takes.is_empty() && later.problems.len() == 1));
        for take in later.takes {
            prop_assert!(matches!(apply(Some(&row), &take.write), Ok(Outcome::Applied(_))));
            prop_assert!(serde_json::from_str::<serde_json::Value>(&take.call.body).is_ok());
        }
    }

    #[test]
    fn a_page_gives_a_refusal_or_a_plan_with_a_sound_memo(body in mutated(SCAN), now in prop_oneof![Just(0), 0..T]) {
        let scan = [Page::Dynamodb(body)];
        match plan(&me(|_| ()), &scan, now, None) {
            Ok(seen) => prop_assert_eq!(plan(&me(|_| ()), &scan, now, Some(&seen.memo)).unwrap().memo_status, MemoStatus::Used),
            Err(error) => prop_assert!(error.to_string().contains("scan")),
        }
    }

    /// A space before the response keeps it from the short cut for compact JSON.
    #[test]
    fn the_short_cut_agrees_with_the_json_reader(body in mutated(compact_page())) {
        let plan = |body| plan(&me(|_| ()), &[Page::Dynamodb(body)], T, None).ok();

        prop_assert_eq!(plan([b" ", &body[..]].concat()), plan(body));
    }

    #[test]
    fn a_position_is_refused_or_survives_printing(text in prop_oneof![text("4968146804:12"), text("LATEST"), ".{0,8}"]) {
        if let Ok(position) = text.parse::<Position>() {
            prop_assert_eq!(position.to_string().parse::<Position>(), Ok(position.clone()));
            prop_assert!(position <= Position::shard_end());
        }
    }

    #[test]
    fn a_changed_memo_is_never_used(memo in text(include_str!("sample-memo.txt"))) {
        let settings = me(|it| it.table = "sample".into());
        let plan = plan(&settings, &[Page::Dynamodb(SCAN.into())], T + EXPIRY, Some(&memo)).unwrap();
        prop_assert_eq!(plan.memo_status == MemoStatus::Used, memo.trim_ascii() == include_str!("sample-memo.txt").trim());
    }
}
