//! What a plan says.

use serde::{Serialize, Serializer};

use super::{
    Planner, Settings,
    choose::{Pick, Picks},
    view::{Motion, View},
};
use crate::{
    Millis,
    fleet::view::{Finding, ME, State},
    lease::{Problem, writes},
    store::{Request, Write},
    stores::dynamodb::{Call, render},
};

/// What one worker should try to get, and why the rest waits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    /// The writes to send, in any order. Any may be rejected.
    pub takes: Vec<Take>,
    /// Every other unfinished lease, apart from those in [`Settings::held`] that are still wanted.
    pub waiting: Vec<Wait>,
    /// The rows that cannot be used.
    pub problems: Vec<Problem>,
    /// For the next plan. Whoever can forge it can make a live lease look expired, so keep it from clients.
    pub memo: String,
    /// What became of the memo that was given.
    pub memo_status: MemoStatus,
    /// How soon another scan and plan is worth making.
    pub ask_again_ms: Millis,
}

/// One lease to go for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Take {
    /// The lease.
    pub key: String,
    /// Why it can be taken.
    pub reason: TakeReason,
    /// Who the row says has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// The hold's fencing token if the write is applied. `None` for a handoff, which starts no hold.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub token: Option<u64>,
    /// How long the hold is valid, counted from just before the write was first sent. 0 for a handoff.
    pub valid_ms: Millis,
    /// How long after the write's response a former holder may still be working. Renew meanwhile, but neither work
    /// nor release.
    pub work_after_ms: Millis,
    /// False for a finished or blocked lease, which only the `kcl` planner takes. Do not work on it.
    pub runnable: bool,
    /// The conditional write, for a leasekit store.
    pub write: Write,
    /// The same write for DynamoDB, ready to sign and send.
    pub call: Call,
}

/// Why a lease can be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum TakeReason {
    /// Nobody has it.
    Unowned,
    /// Its counter has stood still for the lease duration and twice the skew, or its holder's worker row is dead.
    Expired,
    /// The row names the worker, which does not hold it: its holder has handed it over, or a reply was lost.
    Assigned,
    /// Its holder has more than its share, or is leaving. The write only asks for it.
    Handoff,
    /// Its holder may be alive, and is not asked.
    Steal,
}

/// A lease that the plan leaves alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Wait {
    /// The lease.
    pub key: String,
    /// Why it is not taken.
    pub reason: WaitReason,
    /// Who the row says has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// The unfinished parents of a blocked lease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<String>,
}

/// Why a lease is not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum WaitReason {
    /// Its counter has moved since the memo, so its holder is alive.
    Held,
    /// It is too soon to tell whether its holder is alive.
    Unproven,
    /// The row names the worker itself.
    Own,
    /// Its holder has been asked to hand it over.
    Handoff,
    /// A parent is unfinished or has no row. A shard waits for a missing one only until a later scan confirms that.
    Blocked,
    /// It is unowned or expired, but beyond the worker's share or cap.
    Surplus,
    /// Its row is long, so only its holder's worker row can tell whether that is alive, and the scan had no worker rows.
    NeedsWorkerRows,
    /// Its holder's heartbeats have stopped. A worker with heartbeats, or `leasekit rescue`, has to fence it first.
    Stranded,
    /// An operator has paused it.
    Paused,
    /// The worker holds it, and it is not among [`Settings::keys`]. Release it.
    Unlisted,
}

/// What became of a memo. Unless it was used, the plan is as if there had been none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum MemoStatus {
    /// It was sound.
    Used,
    /// None was given.
    Missing,
    /// It is not a memo, or fails its checksum.
    Damaged,
    /// It was made after `now`, by more than the skew explains.
    Future,
    /// It is about another table.
    OtherTable,
    /// Its format is from a later leasekit.
    OtherVersion,
}

/// JSON's numbers lose digits above 2^53.
fn as_text<S: Serializer>(token: &Option<u64>, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&token.unwrap_or_default().to_string())
}

pub(super) fn compose(settings: &Settings, mut view: View, picks: Picks) -> Plan {
    let timing = settings.timing();
    let (mut problems, mut blocked) = (Vec::new(), Vec::new());
    for finding in std::mem::take(&mut view.table.findings) {
        match finding {
            Finding::Bad(problem) => problems.push(problem),
            Finding::Blocked { key, parents } => blocked.push((key, parents)),
        }
    }
    // They are in the order of the entries.
    let mut blocked = blocked.into_iter().peekable();

    let (mut takes, mut waiting) = (Vec::new(), Vec::new());
    let mut ask_again_ms = if picks.waiting { timing.short_interval() } else { timing.scan_interval() };
    if view.awaits_parent_check {
        ask_again_ms = ask_again_ms.min(timing.max_scan_lag() + 2 * settings.skew());
    }
    for (index, (&pick, past)) in picks.rows.iter().zip(&view.past).enumerate() {
        let (key, entry) = view.table.at(index);
        let parents = blocked.next_if(|(child, _)| child == key).map(|(_, parents)| parents).unwrap_or_default();
        let (is_open, is_wanted) = (matches!(entry.state, State::Open | State::Missing), view.table.wants(entry));
        match pick {
            Pick::Leave if is_open && is_wanted => waiting.push(wait(&view, index, parents)),
            Pick::Keep if is_open && !is_wanted => waiting.push(wait(&view, index, parents)),
            Pick::Leave | Pick::Keep => continue,
            _ => takes.push(take(settings, &view, index, pick)),
        }
        if pick == Pick::Request || (pick == Pick::Leave && entry.in_handoff() && entry.owner == ME) {
            ask_again_ms = ask_again_ms.min(timing.short_interval());
        } else if past.motion == Motion::Still && !entry.is_free() && !entry.is_expired() {
            ask_again_ms = ask_again_ms.min(past.since + Millis::from(entry.wait) - view.now);
        }
    }
    let (memo, memo_status) = (view.next.encode(&settings.table), view.memo_status);
    Plan { takes, waiting, problems, memo, memo_status, ask_again_ms: ask_again_ms.max(timing.handoff_poll_interval()) }
}

/// What is safe follows from the row, whichever planner picked it.
fn take(settings: &Settings, view: &View, index: usize, pick: Pick) -> Take {
    let (key, entry) = view.table.at(index);
    let (timing, ownership) = (settings.timing(), view.table.ownership(key, entry));
    let holder = view.table.names.id(entry.holder());
    let reason = match pick {
        Pick::Request => TakeReason::Handoff,
        _ if entry.is_free() => TakeReason::Unowned,
        _ if entry.is_expired() => TakeReason::Expired,
        Pick::Adopt => TakeReason::Assigned,
        _ => TakeReason::Steal,
    };
    let claims = reason != TakeReason::Handoff;
    let token = writes::next_token(entry.counter, view.wall);
    let write = match claims {
        true if entry.state == State::Missing => {
            writes::create(key, token, &[]).held_by(&settings.worker, timing.duration)
        }
        true => ownership.claim(&settings.worker, timing.duration, view.wall),
        false => ownership.request(&settings.worker, holder.unwrap_or_default()),
    };
    let request = Request::Write(write);
    let call = render(&settings.table, &request);
    let Request::Write(write) = request else { unreachable!("it was made a write above") };
    // Where steals are the rule, a row that names this worker may be one whose reply was lost.
    let has_victim =
        reason == TakeReason::Steal || (reason == TakeReason::Assigned && settings.planner == Planner::Kcl);
    let victim_ms = if has_victim { entry.wait.into() } else { 0 };
    Take {
        key: key.to_owned(),
        reason,
        holder: holder.map(str::to_owned),
        token: claims.then_some(token),
        valid_ms: if claims { timing.validity() } else { 0 },
        work_after_ms: if claims { view.past[index].safe_in.max(victim_ms) } else { 0 },
        runnable: view.table.is_runnable(entry),
        write,
        call,
    }
}

fn wait(view: &View, index: usize, parents: Vec<String>) -> Wait {
    let (key, entry) = view.table.at(index);
    let holder = view.table.names.id(entry.holder());
    let reason = match view.past[index].motion {
        _ if !view.table.wants(entry) => WaitReason::Unlisted,
        _ if entry.placement.is_paused => WaitReason::Paused,
        _ if entry.blocked => WaitReason::Blocked,
        _ if entry.is_free() || entry.is_expired() => WaitReason::Surplus,
        _ if entry.in_handoff() => WaitReason::Handoff,
        _ if entry.owner == ME => WaitReason::Own,
        _ if entry.is_long => view.holders.as_ref().map_or(WaitReason::NeedsWorkerRows, |holders| {
            holder.and_then(|id| holders.get(id).copied()).unwrap_or(WaitReason::Stranded)
        }),
        Motion::Moved => WaitReason::Held,
        Motion::Still | Motion::Unknown => WaitReason::Unproven,
    };
    Wait { key: key.to_owned(), reason, holder: holder.map(str::to_owned), parents }
}
