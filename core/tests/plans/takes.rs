use leasekit_core::{
    lease::decode,
    plan::{Planner, TakeReason::*, WaitReason},
    store::{Outcome, Row, apply},
};
use serde_json::json;

use crate::support::*;

#[test]
fn a_claim_applies_only_to_the_row_that_was_seen() {
    let seen = row("a", None, 9_007_199_254_740_992);
    let plan = first(&me(|_| ()), std::slice::from_ref(&seen));
    let take = &plan.takes[0];
    assert_eq!((take.reason, take.token, take.valid_ms), (Unowned, Some(9_007_199_254_740_993), 9_000));

    let Outcome::Applied(Some(claimed)) = apply(Some(&Row::from(seen.to_string())), &take.write).unwrap() else {
        panic!("the claim was rejected")
    };
    let lease = decode(&claimed).unwrap().unwrap();
    assert_eq!((lease.holder(), Some(lease.counter)), (Some("me"), take.token));
    for other in [Some(&claimed), None] {
        assert!(matches!(apply(other, &take.write).unwrap(), Outcome::Rejected(_)));
    }
    assert_eq!(serde_json::to_value(take).unwrap()["token"], "9007199254740993");
}

#[test]
fn a_newcomer_asks_for_its_whole_share_at_once() {
    let plan = first(&me(|_| ()), &rows(10, Some("busy"), 1));
    assert_eq!(takes(&plan), [Handoff; 5]);
    assert!(plan.takes.iter().all(|take| take.token.is_none() && take.valid_ms == 0));
    assert_eq!((waits(&plan), plan.ask_again_ms), (vec![WaitReason::Unproven; 5], 1_000));
}

#[test]
fn a_known_fleet_splits_free_rows_without_a_collision() {
    let fleet = ["a", "b", "c"].map(String::from);
    let mut keys = Vec::new();
    for worker in &fleet {
        let plan = first(&me(|it| (it.worker, it.fleet) = (worker.clone(), fleet.to_vec())), &rows(12, None, 0));
        assert_eq!((takes(&plan), waits(&plan)), (vec![Unowned; 4], vec![WaitReason::Surplus; 8]));
        keys.extend(plan.takes.into_iter().map(|take| take.key));
    }
    keys.sort();
    keys.dedup();
    assert_eq!(keys.len(), 12);
}

#[test]
fn the_share_of_a_member_that_never_comes_goes_to_the_others() {
    let settings = me(|it| it.fleet = vec!["absent".into()]);
    let plan = first(&settings, &rows(6, None, 0));
    assert_eq!(plan.takes.len(), 3);
    assert_eq!(next(&settings, &rows(6, None, 0), 7_000, &plan).takes.len(), 6);
}

#[test]
fn a_cap_limits_both_planners() {
    for planner in [Planner::Balanced, Planner::Kcl] {
        let plan = first(&me(|it| (it.planner, it.max_leases) = (planner, Some(2))), &rows(9, None, 0));
        assert_eq!(takes(&plan), [Unowned; 2]);
    }
}

#[test]
fn a_row_that_names_the_worker_is_claimed_early_only_if_it_says_what_it_holds() {
    let table = rows(2, Some("me"), 4);
    let unsure = first(&me(|_| ()), &table);
    assert_eq!((takes(&unsure), waits(&unsure)), (vec![], vec![WaitReason::Own; 2]));
    assert_eq!(takes(&next(&me(|_| ()), &table, EXPIRY, &unsure)), [Expired; 2]);

    let settings = me(|it| it.held = Some(vec!["k0".into()]));
    for plan in [first(&settings, &table), next(&settings, &table, EXPIRY, &unsure)] {
        assert_eq!((plan.takes.len(), &*plan.takes[0].key, plan.waiting.len()), (1, "k1", 0));
    }
    assert_eq!(takes(&first(&settings, &table)), [Assigned]);
}

#[test]
fn a_holder_that_never_yields_is_forced_and_waited_out() {
    let settings = me(|it| it.held = Some(vec![]));
    let table = |counter| [with(row("a", Some("me"), counter), "checkpointOwner", json!({ "S": "kcl-2" }))];
    let asked = first(&settings, &table(1));
    let waiting = next(&settings, &table(9), 41_999, &asked);
    assert_eq!((waits(&waiting), waiting.ask_again_ms), (vec![WaitReason::Handoff], 1_000));
    let forced = next(&settings, &table(10), 42_000, &waiting);
    assert_eq!((takes(&forced), forced.takes[0].work_after_ms), (vec![Steal], 10_000));
}

#[test]
fn a_child_waits_for_its_parent_or_for_proof_that_it_has_none() {
    let settings = me(|_| ());
    let child = with(row("child", None, 0), "parentShardId", json!({ "SS": ["parent"] }));
    let open = first(&settings, &[child.clone(), row("parent", None, 0)]);
    assert_eq!((&*open.takes[0].key, &open.waiting[0].parents), ("parent", &vec!["parent".to_owned()]));

    let finished = with(row("parent", Some("x"), 5), "checkpoint", json!({ "S": "SHARD_END" }));
    let done = first(&settings, &[child.clone(), finished]);
    assert_eq!((done.takes.len(), &*done.takes[0].key, done.waiting.len()), (1, "child", 0));

    let bad = first(&settings, &[child.clone(), with(row("parent", None, 0), "leaseCounter", json!({ "S": "1" }))]);
    assert_eq!((waits(&bad), &*bad.problems[0].attribute), (vec![WaitReason::Blocked], "leaseCounter"));

    let orphan = [child.clone()];
    let unsure = first(&settings, &orphan);
    assert_eq!(waits(&next(&settings, &orphan, 3_600_000, &unsure)), [WaitReason::Blocked]);

    // Only a shard's parent is ever cleaned up.
    let alone = [with(row("shardId-2", None, 0), "parentShardId", json!({ "SS": ["shardId-1"] }))];
    let unsure = first(&settings, &alone);
    assert_eq!(waits(&unsure), [WaitReason::Blocked]);
    assert_eq!(takes(&next(&settings, &alone, unsure.ask_again_ms, &unsure)), [Unowned]);
}

#[test]
fn work_on_a_recreated_row_waits_out_the_holder_of_the_deleted_one() {
    let settings = me(|_| ());
    let gone = next(&settings, &[], 1_000, &first(&settings, &[row("a", Some("x"), 7)]));
    let back = next(&settings, &[row("a", None, 0)], 3_000, &gone);
    assert_eq!(back.takes[0].work_after_ms, EXPIRY - 2_000);
    assert_eq!(next(&settings, &[row("a", None, 0)], 1_000 + EXPIRY, &back).takes[0].work_after_ms, 0);
}

#[test]
fn the_kcl_planner_steals_one_lease_and_takes_finished_ones() {
    let settings = me(|it| it.planner = Planner::Kcl);
    let table = rows(10, Some("busy"), 1);
    let steal = first(&settings, &table);
    assert_eq!((takes(&steal), steal.takes[0].work_after_ms), (vec![Steal], 10_000));
    assert_eq!(
        takes(&next(&settings, &table, EXPIRY, &steal)),
        [Expired],
        "KCL's expiry is strict, so this is a steal"
    );
    assert_eq!(takes(&next(&settings, &table, EXPIRY + 1, &steal)), [Expired; 10]);

    let finished = first(&settings, &[with(row("a", None, 3), "checkpoint", json!({ "S": "SHARD_END" }))]);
    assert!(!finished.takes[0].runnable);
}

#[test]
fn a_steal_whose_reply_was_lost_is_still_waited_out() {
    let settings = me(|it| (it.planner, it.held) = (Planner::Kcl, Some(vec![])));
    let plan = first(&settings, &[row("a", Some("me"), 2)]);
    assert_eq!((takes(&plan), plan.takes[0].work_after_ms), (vec![Assigned], 10_000));
}
