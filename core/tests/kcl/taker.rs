//! What the differential test cannot reach: takes that succeed, slow scans and failures.

use leasekit_core::{
    kcl::{Answer, JobStep, LeasingError, Taker, TakerSettings},
    store::{Page, Reply, Request, Row, StoreError, StoreErrorKind, apply},
};

use crate::world::{as_row, lease};

const NOW: u64 = 1_800_000_000_000;

fn taker(max_steals: u32) -> Taker {
    let mut settings = TakerSettings::default();
    (settings.worker, settings.max_steals) = ("me".into(), Some(max_steals));
    Taker::new(settings, 1).unwrap()
}

/// Runs a pass over four leases of a busy worker, which renews each right after the scan if `scan_ms` is not 0.
fn pass(taker: &mut Taker, scan_ms: u64, mut failures: Vec<Option<StoreErrorKind>>) -> Result<Answer, LeasingError> {
    let stored = |key: &str| -> Row {
        let mut item = lease(key, "java");
        item["leaseCounter"]["N"] = if scan_ms > 0 { "2" } else { "1" }.into();
        as_row(&item)
    };
    failures.reverse();
    let mut step = taker.start(NOW)?;
    loop {
        let request = match step {
            JobStep::Send { request, .. } => request,
            JobStep::Done(answer) => {
                assert_eq!(failures, [], "fewer calls than expected");
                return Ok(answer);
            }
        };
        let reply = match (failures.pop().flatten(), request) {
            (Some(kind), _) => Reply::Failed(StoreError::new(kind, "no")),
            (_, Request::Get { key }) => Reply::Found(stored(&key)),
            (_, Request::Write(write)) => Reply::Written(apply(Some(&stored(&write.key)), &write).unwrap()),
            _ => {
                let rows = ["a", "b", "c", "d"].map(|key| as_row(&lease(key, "java"))).into();
                Reply::Page(Page::Rows { rows, next: None })
            }
        };
        step = taker.step(NOW + scan_ms, reply)?;
    }
}

#[test]
fn a_stolen_lease_is_marked_dated_and_remembered() {
    let mut taker = taker(1);
    let [stolen] = &pass(&mut taker, 0, vec![]).unwrap().leases[..] else { panic!("one steal at a time") };
    assert_eq!((stolen.owner.as_deref(), stolen.counter, stolen.owner_switches), (Some("me"), 2, 1));
    assert_eq!((stolen.marked_for_steal, stolen.last_counter_increment_ms), (true, Some(NOW)));
    assert!(taker.leases().contains(stolen));
}

#[test]
fn only_a_scan_slower_than_half_a_renewal_reads_its_victims_again() {
    assert_eq!(pass(&mut taker(1), 1_666, vec![]).unwrap().leases.len(), 0);
    assert_eq!(pass(&mut taker(1), 1_667, vec![]).unwrap().leases[0].counter, 3);
}

#[test]
fn throttling_ends_a_scan_and_gives_a_take_three_tries() {
    let throttled = Some(StoreErrorKind::Throttled);
    let taken = |failures| pass(&mut taker(1), 0, failures).unwrap().leases.len();
    assert_eq!(taken(vec![throttled]), 0);
    assert_eq!(taken(vec![None, throttled, throttled]), 1);
    assert_eq!(taken(vec![None, throttled, throttled, throttled]), 0);
}

#[test]
fn a_failure_never_hides_a_lease_that_was_taken() {
    let down = Some(StoreErrorKind::Unavailable);
    assert_eq!(pass(&mut taker(2), 0, vec![None, down]), Err(LeasingError::Dependency("no".into())));
    assert_eq!(pass(&mut taker(2), 0, vec![None, None, down]).unwrap().leases.len(), 1);
}
