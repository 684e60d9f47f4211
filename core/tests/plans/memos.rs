use leasekit_core::plan::{MemoStatus, Page, Planner, Settings, TakeReason::*, WaitReason, plan};
use proptest::prelude::*;
use serde_json::json;

use crate::support::*;

#[test]
fn expiry_takes_the_duration_and_twice_the_skew() {
    let (settings, table) = (me(|_| ()), [row("a", Some("dead"), 7)]);
    let seen = first(&settings, &table);
    assert_eq!((waits(&seen), seen.memo_status), (vec![WaitReason::Unproven], MemoStatus::Missing));
    let early = next(&settings, &table, 9_000, &seen);
    assert_eq!((takes(&early), early.ask_again_ms), (vec![], 3_000));
    assert_eq!(takes(&next(&settings, &table, EXPIRY - 1, &early)), []);
    assert_eq!(takes(&next(&settings, &table, EXPIRY, &early)), [Expired]);
}

#[test]
fn a_caller_that_comes_once_a_day_wins_on_its_second_try() {
    let (settings, table) = (me(|_| ()), [row("a", Some("dead"), 7)]);
    assert_eq!(takes(&next(&settings, &table, 86_400_000, &first(&settings, &table))), [Expired]);
}

#[test]
fn any_change_of_counter_or_holder_starts_the_wait_again() {
    let settings = me(|_| ());
    let seen = first(&settings, &[row("a", Some("x"), 7)]);
    for changed in [row("a", Some("x"), 8), row("a", Some("x"), 6), row("a", Some("y"), 7)] {
        assert_eq!(waits(&next(&settings, &[changed], 60_000, &seen)), [WaitReason::Held]);
    }
}

#[test]
fn a_row_with_a_longer_duration_gets_it() {
    for planner in [Planner::Balanced, Planner::Kcl] {
        let settings = me(|it| it.planner = planner);
        let table = [with(row("a", Some("slow"), 7), "leasekitDurationMs", json!({ "N": "60000" }))];
        let seen = first(&settings, &table);
        assert_eq!(takes(&next(&settings, &table, 61_999, &seen)), []);
        assert_eq!(takes(&next(&settings, &table, 62_001, &seen)), [Expired]);
    }
}

#[test]
fn the_skews_of_the_memos_maker_and_its_reader_both_count() {
    let table = [row("a", Some("dead"), 7)];
    let seen = first(&me(|it| (it.worker, it.max_clock_skew_ms) = ("other".into(), Some(5_000))), &table);
    let exact = me(|it| it.max_clock_skew_ms = Some(0));
    assert_eq!(takes(&next(&exact, &table, 14_999, &seen)), []);
    assert_eq!(takes(&next(&exact, &table, 15_000, &seen)), [Expired]);
}

#[test]
fn a_memo_that_cannot_be_trusted_expires_nothing() {
    let (settings, table) = (me(|_| ()), [row("a", Some("dead"), 7)]);
    let seen = first(&settings, &table);
    let future = next(&settings, &table, 62_001, &seen).memo;
    let foreign = first(&me(|it| it.table = "other".into()), &table).memo;
    for (memo, status) in [
        ("", MemoStatus::Missing),
        ("null", MemoStatus::Damaged),
        ("lk1.", MemoStatus::Damaged),
        (&seen.memo[..seen.memo.len() - 4], MemoStatus::Damaged),
        (&seen.memo.replacen("lk1", "lk2", 1), MemoStatus::OtherVersion),
        (&foreign, MemoStatus::OtherTable),
        (&future, MemoStatus::Future),
    ] {
        let plan = plan(&settings, &[page(&table)], T + 60_000, Some(memo)).unwrap();
        assert_eq!((takes(&plan), plan.memo_status), (vec![], status), "{memo}");
        assert_eq!(takes(&next(&settings, &table, 60_000 + EXPIRY, &plan)), [Expired], "the next memo is sound");
    }
}

#[test]
fn a_memo_takes_under_twenty_characters_a_row() {
    assert!(first(&me(|_| ()), &rows(1_000, Some("x"), 1)).memo.len() < 20_000);
}

/// Never make the sample again: users have memos like it in store.
#[test]
fn the_sample_of_version_1_is_still_read_and_written() {
    let scan = include_str!("sample-scan.json");
    let mut settings = Settings::new("sample", "me");
    settings.fleet = vec!["absent".into()];
    let mut earlier: serde_json::Value = serde_json::from_str(scan).unwrap();
    earlier["Items"].as_array_mut().unwrap().push(row("deleted", Some("dead"), 1));
    let earlier = plan(&settings, &[Page::Dynamodb(earlier.to_string().into())], T, None).unwrap();
    let scan = [Page::Dynamodb(scan.into())];
    let sample = include_str!("sample-memo.txt");
    assert_eq!(plan(&settings, &scan, T + 1_000, Some(&earlier.memo)).unwrap().memo, sample.trim());

    let later = plan(&Settings::new("sample", "me"), &scan, T + EXPIRY, Some(sample)).unwrap();
    assert_eq!(later.memo_status, MemoStatus::Used);
    assert!(later.takes.iter().any(|take| (&*take.key, take.reason) == ("held", Expired)));
}

proptest! {
    #[test]
    fn every_change_of_one_character_is_noticed(at in any::<prop::sample::Index>(), letter in "[!-~]") {
        let (settings, table) = (me(|_| ()), rows(3, Some("dead"), 7));
        let sound = first(&settings, &table).memo;
        let (mut memo, at) = (sound.clone(), at.index(sound.len()));
        memo.replace_range(at..=at, &letter);
        let plan = plan(&settings, &[page(&table)], T + EXPIRY, Some(&memo)).unwrap();
        prop_assert_eq!(takes(&plan).contains(&Expired), memo == sound);
    }

    /// Each plan reads a clock that is off by up to the skew, and is given any earlier memo.
    #[test]
    fn nothing_expires_within_a_duration_of_true_time(
        steps in prop::collection::vec((0..6_000u64, 0..=2_000u64, any::<prop::sample::Index>(), 0..4), 1..30),
    ) {
        let (mut time, mut counter, mut renewed_at, mut memos) = (T, 1, T, vec![String::new()]);
        for (pause, error, memo, renews) in steps {
            time += pause;
            if renews == 0 {
                (counter, renewed_at) = (counter + 1, time);
            }
            let scan = [page(&[row("a", Some("x"), counter)])];
            let plan = plan(&me(|_| ()), &scan, time + error - 1_000, Some(memo.get::<String>(&memos))).unwrap();
            prop_assert!(plan.takes.is_empty() || time >= renewed_at + 10_000);
            memos.push(plan.memo);
        }
    }
}
