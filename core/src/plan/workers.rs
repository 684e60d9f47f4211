//! What the worker rows in a scan, and the memo, say of the holders of long rows.

use super::{
    WaitReason,
    memo::{Memo, digest},
};
use crate::{
    Millis,
    base::hash::Map,
    fleet::roster::{Roster, Standing},
};

const WORKER_NOTE: u64 = 3;

/// Why each worker's long rows wait. A holder that is not here has no row in the scan.
pub(super) fn judge(roster: &Roster, former: &Memo, next: &mut Memo, latest: Millis) -> Map<String, WaitReason> {
    let alive = roster.iter().filter(|(_, member)| member.standing == Standing::Alive);
    let reasons = alive.map(|(id, member)| {
        let worker = digest(WORKER_NOTE, id.as_bytes());
        let beat = digest(worker, &member.beat.to_le_bytes());
        let since = former.notes.get(&beat).map(|since| latest.min(*since));
        next.notes.extend([(worker, latest), (beat, since.unwrap_or(latest))]);
        let reason = match since {
            Some(since) if next.made_at >= since + member.wait => WaitReason::Stranded,
            None if former.notes.contains_key(&worker) => WaitReason::Held,
            _ => WaitReason::Unproven,
        };
        (id.to_owned(), reason)
    });
    reasons.collect()
}
