//! Listed keys, and the calls that follow a take.

use leasekit_core::{
    Now,
    base::EndReason,
    lease::{Lease, decode},
    plan::{Claim, Next, Order, Planner, Settings, Take, TakeReason, WaitReason},
    store::{Outcome, Reply, Row, StoreError, StoreErrorKind, Write, apply},
};
use serde_json::Value;

use crate::support::*;

fn listing(keys: &[&str]) -> Settings {
    me(|it| it.keys = Some(keys.iter().map(|key| key.to_string()).collect()))
}

fn at(ms: u64) -> Now {
    Now { monotonic: ms, wall: T + ms }
}

/// One row.
struct Table(Option<Row>);

impl Table {
    fn write(&mut self, write: &Write) -> Reply {
        let outcome = apply(self.0.as_ref(), write).unwrap();
        if let Outcome::Applied(row) = &outcome {
            self.0.clone_from(row);
        }
        Reply::Written(outcome)
    }

    fn claim(&mut self, take: &Take) -> Option<Claim> {
        Claim::new(take.into(), at(0), self.write(&take.write), at(1)).unwrap()
    }

    fn carry_out(&mut self, claim: &mut Claim, order: Order, ms: u64) -> Next {
        let mut next = claim.order(order, at(ms));
        while let Next::Send(write) = next {
            next = claim.receive(self.write(&write), at(ms + 1));
        }
        next
    }

    fn json(&self) -> Value {
        serde_json::from_str(self.0.as_ref().unwrap().as_str()).unwrap()
    }

    fn lease(&self) -> Lease {
        decode(self.0.as_ref().unwrap()).unwrap().unwrap()
    }

    fn change(&mut self, attribute: &str, text: &str) {
        self.0 = Some(with(self.json(), attribute, serde_json::json!({ "S": text })).to_string().into());
    }
}

fn claimed() -> (Table, Claim) {
    let mut table = Table(None);
    let claim = table.claim(&first(&listing(&["a"]), &[]).takes[0]).unwrap();
    (table, claim)
}

fn loss(next: Next) -> Option<EndReason> {
    if let Next::Refused(error) = next { error.lost } else { None }
}

#[test]
fn listed_keys_get_rows_and_others_are_left_alone() {
    for planner in [Planner::Balanced, Planner::Kcl] {
        let mut settings = listing(&["new", "old", "new"]);
        (settings.held, settings.planner) = (Some(vec!["dropped".into()]), planner);
        let plan = first(&settings, &[row("old", None, 3), row("other", None, 3), row("dropped", Some("me"), 3)]);
        let mut taken: Vec<_> = plan.takes.iter().map(|take| (&*take.key, take.token)).collect();
        taken.sort();
        assert_eq!((taken, waits(&plan)), (vec![("new", Some(T)), ("old", Some(T))], vec![WaitReason::Unlisted]));
    }
    let (mut table, take) = (Table(None), &first(&listing(&["a"]), &[]).takes[0]);
    assert_eq!([table.claim(take).map(|it| it.token()), table.claim(take).map(|it| it.token())], [Some(T), None]);
    assert!(first(&listing(&[]), &rows(2, None, 0)).takes.is_empty());
}

#[test]
fn a_key_whose_held_row_has_vanished_is_not_worked_on_or_freed_before_that_hold_is_over() {
    let settings = listing(&["a"]);
    let seen = first(&settings, &[row("a", Some("peer"), 3)]);
    let vanished = next(&settings, &[], 100, &seen);
    let later = next(&settings, &[], 1100, &vanished);
    assert_eq!([vanished.takes[0].work_after_ms, later.takes[0].work_after_ms], [EXPIRY, EXPIRY - 1000]);

    let mut table = Table(None);
    let mut claim = table.claim(&later.takes[0]).unwrap();
    assert!(!claim.is_held(at(2)));
    assert!(matches!(table.carry_out(&mut claim, Order::Checkpoint("1".into()), 2), Next::Refused(_)));
    assert_eq!(table.carry_out(&mut claim, Order::Release, 3), Next::Done);
    assert_eq!(table.lease().holder(), Some("me"));
}

#[test]
fn a_hold_lasts_from_the_sending_of_its_last_write_and_never_resumes() {
    let (mut table, mut claim) = claimed();
    assert_eq!(table.carry_out(&mut claim, Order::Renew, 3000), Next::Done);
    let Next::Send(late) = claim.order(Order::Renew, at(11_000)) else { panic!("it is still held") };
    assert!(claim.is_held(at(11_999)));
    assert_eq!(loss(claim.receive(table.write(&late), at(12_000))), Some(EndReason::Expired));
    assert!(!claim.is_held(at(12_000)) && !claimed().1.is_held(Now { monotonic: 5, wall: T + 9000 }));
}

#[test]
fn a_holder_that_is_asked_checkpoints_and_hands_the_lease_over() {
    let (mut table, mut claim) = claimed();
    table.change("checkpointOwner", "me");
    table.change("leaseOwner", "peer");
    assert_eq!(table.carry_out(&mut claim, Order::Checkpoint("7".into()), 10), Next::Done);
    assert!(claim.is_wanted() && claim.is_held(at(20)));
    assert_eq!(table.carry_out(&mut claim, Order::Release, 20), Next::Done);

    let peer = me(|it| (it.worker, it.held) = ("peer".into(), Some(Vec::new())));
    let plan = first(&peer, &[table.json()]);
    let next = table.claim(&plan.takes[0]).unwrap();
    assert_eq!(
        (takes(&plan), next.cursor(), claim.is_held(at(30))),
        (vec![TakeReason::Assigned], Some("7".into()), false)
    );
    assert_eq!(table.carry_out(&mut claim, Order::Release, 40), Next::Done);
    assert_eq!(table.lease().holder(), Some("peer"));
}

#[test]
fn a_write_that_landed_unseen_costs_nothing_and_a_rival_ends_the_hold() {
    let (mut table, mut claim) = claimed();
    for order in [Order::Checkpoint("1".into()), Order::Finish] {
        let Next::Send(write) = claim.order(order.clone(), at(10)) else { panic!("it is held") };
        table.write(&write);
        let lost = Reply::Failed(StoreError::new(StoreErrorKind::Unavailable, "the reply was lost"));
        assert!(matches!(claim.receive(lost, at(11)), Next::Failed(_)));
        assert_eq!(table.carry_out(&mut claim, order, 12), Next::Done);
    }
    assert!(table.lease().is_finished() && table.lease().holder().is_none());

    for order in [Order::Renew, Order::Checkpoint("1".into()), Order::Finish] {
        let (mut table, mut claim) = claimed();
        table.change("leaseOwner", "rival");
        assert_eq!(loss(table.carry_out(&mut claim, order, 10)), Some(EndReason::Taken));
        assert!(!claim.is_held(at(12)) && table.lease().checkpoint().is_none());
    }
}

#[test]
fn a_late_write_of_an_ended_hold_leaves_the_same_workers_next_hold_alone() {
    for (order, ms) in [(Order::Release, 20), (Order::Finish, 20), (Order::Checkpoint("old".into()), 9000)] {
        let (mut table, mut former) = claimed();
        let Next::Send(slow) = former.order(order, at(10)) else { panic!("it is held") };
        table.claim(&first(&me(|it| it.held = Some(Vec::new())), &[table.json()]).takes[0]).unwrap();
        assert!(!matches!(former.receive(table.write(&slow), at(ms)), Next::Send(_)));
    }
}
