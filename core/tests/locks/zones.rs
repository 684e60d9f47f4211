//! Periods that follow a time zone, beside callers in other zones and callers of the release that knew none.

use leasekit_core::{
    Millis,
    base::zone::{ZoneOffsets, ZoneQuery},
    lock::{Period, Reply, Request},
    store::{self, Change, Edit, StoreError, StoreErrorKind, Value, Write},
};

use crate::{
    once::{DAY, call_with, every},
    servers::Kind,
    world::World,
};

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
/// Midnight UTC on the Sundays of 2027 on which London's clocks change, an hour later.
const SPRING: Millis = 1_806_192_000_000;
const AUTUMN: Millis = SPRING + 217 * DAY;
const LONDON: &str = "Europe/London";
const BOGOTA: &str = "America/Bogota";
const KOLKATA: &str = "Asia/Kolkata";

pub fn look_up(query: &ZoneQuery) -> Reply {
    let mut offsets = match &*query.name {
        LONDON => vec![(0, 0), (SPRING + HOUR, 3_600_000), (AUTUMN + HOUR, 0)],
        BOGOTA => vec![(0, -18_000_000)],
        KOLKATA => vec![(0, 19_800_000)],
        _ => return Reply::Failed(StoreError::new(StoreErrorKind::Invalid, "no such zone")),
    };
    offsets.retain(|(since, _)| *since <= query.until_ms);
    let first = offsets.iter().rposition(|(since, _)| *since <= query.from_ms).unwrap();
    Reply::Zone(ZoneOffsets(offsets.split_off(first)))
}

struct Cron {
    world: World,
    period: Period,
}

impl Cron {
    fn new(period: Period) -> Cron {
        Cron { world: World::new(Kind::Store, 1, 1), period }
    }

    /// Calls from a machine in the zone `local`. Returns the period's name if it ran.
    fn call(&mut self, wall: Millis, local: &str, given: Option<&str>) -> Option<String> {
        self.world.processes[0].wall_offset = wall - 1_800_000_000_000 - self.world.now;
        let outcome = call_with(&mut self.world, 0, |it| {
            it.period = Some(self.period.clone());
            (it.local_time_zone, it.time_zone) = (Some(local.into()), given.map(Into::into));
        });
        assert!(matches!(outcome, "ran" | "done"), "{:?}", self.world.turn(0).outcome);
        (outcome == "ran").then(|| self.world.turn(0).period.clone())
    }

    /// A daily call by the rules of the release without zones, on a row that exists. Returns whether it ran.
    fn call_as_before(&mut self, wall: Millis) -> bool {
        let key = "lock:jobs/report".to_owned();
        let reply = self.world.call(Request::Store(store::Request::Get { key: key.clone() }));
        let Reply::Store(store::Reply::Found(row)) = reply else { panic!("{reply:?}") };
        let row: serde_json::Value = serde_json::from_str(row.as_str()).unwrap();
        let done: Millis = row["leasekitDoneFrom"]["N"].as_str().map_or(0, |number| number.parse().unwrap());
        assert!(done <= wall + DAY, "it would refuse the row");
        let from = wall - wall % DAY;
        let patch = [("leasekitStartedAt", wall), ("leasekitDoneAt", wall), ("leasekitDoneFrom", from)]
            .map(|(name, time)| Change { attribute: name.into(), edit: Edit::Set(Value::Number(time.to_string())) });
        if done < from {
            let write = Write { key, expect: Vec::new(), patch: patch.into(), delete: false };
            self.world.call(Request::Store(store::Request::Write(write)));
        }
        done < from
    }

    /// A row whose only run was made at `wall` by that release.
    fn from_before(wall: Millis) -> Cron {
        let mut cron = Cron::new(every(DAY));
        assert_eq!(call_with(&mut cron.world, 0, |it| it.period = Some(Period::Named("makes the row".into()))), "ran");
        assert!(cron.call_as_before(wall));
        cron
    }
}

/// 00:05 in London, from 27 to 30 March.
fn nights() -> [Millis; 4] {
    [SPRING - DAY, SPRING, SPRING + DAY - HOUR, SPRING + 2 * DAY - HOUR].map(|midnight| midnight + 5 * MINUTE)
}

#[test]
fn no_night_is_skipped_when_the_clocks_change() {
    for (local, given) in [(LONDON, None), (BOGOTA, Some(LONDON))] {
        let mut cron = Cron::new(every(DAY));
        assert_eq!(
            nights().map(|wall| cron.call(wall, local, given).unwrap()),
            ["2027-03-27T00:00:00Z", "2027-03-28T00:00:00Z", "2027-03-29T00:00:00+01:00", "2027-03-30T00:00:00+01:00"]
        );
    }
}

#[test]
fn a_time_that_is_skipped_or_repeated_starts_one_period() {
    let (day, hour) = (DAY, HOUR as i64);
    for (sunday, every_ms, offset_ms, expected) in [
        (SPRING, day, hour * 3 / 2, &["27T01:30:00Z", "28T02:00:00+01:00"][..]),
        (AUTUMN, day, hour * 3 / 2, &["30T01:30:00+01:00", "31T01:30:00+01:00"]),
        (SPRING, 7 * day, 0, &["22T00:00:00Z", "29T00:00:00+01:00"]),
        (SPRING, day / 2, 0, &["28T00:00:00Z", "28T12:00:00+01:00", "29T00:00:00+01:00"]),
    ] {
        let mut cron = Cron::new(Period::Fixed { every_ms, offset_ms });
        let runs = (0..24 * 6).filter_map(|step| cron.call(sunday + step * 10 * MINUTE, LONDON, None));
        assert_eq!(runs.map(|name| name[8..].to_owned()).collect::<Vec<_>>(), expected);
    }
    let mut hourly = Cron::new(every(HOUR));
    assert!((0..4).all(|hour| hourly.call(AUTUMN + hour * HOUR, LONDON, None).is_some()));
}

#[test]
fn the_first_callers_zone_stays_and_an_older_row_is_in_utc() {
    let mut cron = Cron::new(every(DAY));
    assert_eq!(cron.call(SPRING, KOLKATA, None).unwrap(), "2027-03-28T00:00:00+05:30");
    assert_eq!(cron.call(SPRING + 18 * HOUR, BOGOTA, None), None);
    assert_eq!(cron.call(SPRING + 19 * HOUR, "UTC", None).unwrap(), "2027-03-29T00:00:00+05:30");

    let mut cron = Cron::from_before(SPRING);
    assert_eq!(cron.call(SPRING + 23 * HOUR, KOLKATA, None), None);
    assert_eq!(cron.call(SPRING + DAY, KOLKATA, None).unwrap(), "2027-03-29T00:00:00Z");
}

#[test]
fn a_change_of_zone_neither_skips_a_daily_call_nor_repeats_one() {
    for (zone, hour) in [LONDON, BOGOTA, KOLKATA].into_iter().flat_map(|zone| (0..24).map(move |hour| (zone, hour))) {
        let wall = SPRING + 9 * DAY + hour * HOUR + 5 * MINUTE;
        let mut cron = Cron::from_before(wall);
        assert_eq!(cron.call(wall + MINUTE, "UTC", Some(zone)), None, "{zone} at {hour}");
        assert!(cron.call(wall + DAY, "UTC", Some(zone)).is_some(), "{zone} at {hour}");
        assert!(!cron.call(wall + 2 * DAY, "UTC", None).unwrap().ends_with('Z'), "the row keeps it");
    }
    let mut cron = Cron::from_before(nights()[1]);
    assert!(cron.call(nights()[2], "UTC", Some(LONDON)).is_some());
}

#[test]
fn beside_callers_that_know_no_zones_each_day_has_one_run() {
    for (zone, hour) in [LONDON, BOGOTA, KOLKATA].into_iter().flat_map(|zone| (0..24).map(move |hour| (zone, hour))) {
        let (mut cron, start) = (Cron::new(every(DAY)), SPRING + 9 * DAY + hour * HOUR + 5 * MINUTE);
        for day in 0..4 {
            let wall = start + day * DAY;
            let before = day > 0 && cron.call_as_before(wall);
            let ran = [before, cron.call(wall + MINUTE, zone, None).is_some(), cron.call_as_before(wall + 2 * MINUTE)];
            assert_eq!(ran.iter().filter(|ran| **ran).count(), 1, "{zone} at {hour} on day {day}");
        }
        assert!(cron.call_as_before(start + 5 * DAY), "alone, they go on");
        assert_eq!(cron.call(start + 5 * DAY + MINUTE, zone, None), None, "{zone} at {hour}");
    }
}

#[test]
fn a_pattern_has_one_period_from_each_match_to_the_next() {
    let mut cron = Cron::new(Period::Cron("0 9 * * MON-FRI".into()));
    let thursday = SPRING - 3 * DAY;
    let calls = [(0, 9), (1, 8), (1, 9), (2, 9), (4, 7), (4, 8), (4, 23)];
    let ran = calls.map(|(days, hour)| cron.call(thursday + days * DAY + hour * HOUR + MINUTE, LONDON, None));
    let expected = [Some("2027-03-25T09:00:00Z"), None, Some("2027-03-26T09:00:00Z"), None, None];
    assert_eq!(ran[..5], expected.map(|name| name.map(String::from)));
    assert_eq!(ran[5..], [Some("2027-03-29T09:00:00+01:00".into()), None]);

    let mut cron = Cron::new(Period::Cron("@yearly".into()));
    let new_year = SPRING + 279 * DAY;
    assert_eq!(cron.call(new_year + HOUR, BOGOTA, None).unwrap(), "2027-01-01T00:00:00-05:00");
    assert_eq!(cron.call(new_year + 5 * HOUR, BOGOTA, None).unwrap(), "2028-01-01T00:00:00-05:00");
}
