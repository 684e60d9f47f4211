//! Time zones, from jiff. The core asks for a zone's offsets, and decides everything else.

use jiff::{
    SignedDuration, Timestamp,
    tz::{TimeZone, TimeZoneDatabase},
};
use leasekit_core::{
    Millis,
    base::{
        InvalidSetting,
        zone::{UTC, ZoneOffsets, ZoneQuery, unknown_zone},
    },
};

/// The system's rules are the more recent. The bundled ones serve a container without any, and the old names that Node gives.
pub(crate) fn open_zone(name: &str) -> Result<TimeZone, InvalidSetting> {
    let zone = TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name));
    zone.ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| unknown_zone(name))
}

/// The zone of this process, by a name that other hosts know.
pub(crate) fn local_zone() -> String {
    let zone = TimeZone::system();
    // In a container, the host's zone is often mounted over the file `Etc/UTC`.
    let name = zone.iana_name().filter(|name| *name != "Etc/UTC" && open_zone(name).is_ok());
    name.map(String::from).or_else(|| name_like(&zone)).unwrap_or_else(|| UTC.into())
}

/// A copied `/etc/localtime`, or rules in `TZ`, have no name. Any zone whose clocks agree for two years will do.
fn name_like(zone: &TimeZone) -> Option<String> {
    let from = Timestamp::now();
    let until = from.checked_add(SignedDuration::from_hours(2 * 366 * 24)).ok()?;
    let wanted = Some(offsets(zone, from, until)).filter(|wanted| !matches!(wanted.0[..], [(_, 0)]))?;
    let database = TimeZoneDatabase::bundled();
    let mut names = database.available().map(|name| name.to_string()).filter(|name| name.contains('/'));
    names.find(|name| database.get(name).is_ok_and(|other| offsets(&other, from, until) == wanted))
}

pub(crate) fn zone_offsets(query: &ZoneQuery) -> Result<ZoneOffsets, InvalidSetting> {
    let time = |ms: Millis| Timestamp::from_millisecond(ms as i64).unwrap_or(Timestamp::MAX);
    Ok(offsets(&open_zone(&query.name)?, time(query.from_ms), time(query.until_ms)))
}

fn offsets(zone: &TimeZone, from: Timestamp, until: Timestamp) -> ZoneOffsets {
    let changes = zone.following(from).map(|change| change.timestamp()).take_while(|at| *at <= until);
    let offset = |at: Timestamp| (at.as_millisecond() as Millis, zone.to_offset(at).seconds() * 1000);
    ZoneOffsets([from].into_iter().chain(changes).map(offset).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_gives_its_offset_and_each_change() {
        // From 27 to 30 March 2027.
        let (from_ms, until_ms) = (1_806_105_600_000, 1_806_364_800_000);
        let offsets = |name: &str| zone_offsets(&ZoneQuery { name: name.into(), from_ms, until_ms }).map(|it| it.0);
        assert_eq!(offsets("Europe/London").unwrap(), [(from_ms, 0), (1_806_195_600_000, 3_600_000)]);
        assert_eq!(offsets("Asia/Calcutta").unwrap(), [(from_ms, 19_800_000)]);
        assert!(offsets("Europe/Londn").is_err() && offsets("../../etc/localtime").is_err());
    }

    #[test]
    fn rules_without_a_name_get_that_of_a_zone_like_them() {
        let name = |rules| name_like(&TimeZone::posix(rules).unwrap());
        let like_japan = open_zone(&name("JST-9").unwrap()).unwrap();
        assert_eq!((like_japan.to_offset(Timestamp::now()).seconds(), name("UTC0")), (9 * 3600, None));
    }
}
