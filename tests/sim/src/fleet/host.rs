//! The host around each worker, and the way of its calls to the table and back.

use leasekit_core::{
    Millis,
    base::{Id, Machine},
    store::{Outcome, Reply, Request, StoreError, StoreErrorKind},
    worker::{Action, Event, Input},
};

use super::{Core, Fleet, Handler, Pid, Scheduled, Sickness};
use crate::{
    network::{CALL_MS, Call, CallFaults, Side, THOUSAND_ROWS_MS},
    random::without_weights,
    timeline::{describe_reply, describe_request, key_of},
};

const OUTBOUND_MS: Millis = CALL_MS / 2;
/// A worker that asks to be woken this often without time passing would spin a real host.
const MOST_IDLE_WAKES: u32 = 100;

impl Fleet {
    pub(super) fn run_scheduled(&mut self, scheduled: Scheduled) {
        if let Scheduled::Wake(pid) | Scheduled::Deliver(pid, _) | Scheduled::HandlerStep(pid, ..) = scheduled {
            let process = &self.processes[pid];
            if process.worker.is_none() {
                return;
            }
            if process.frozen_until > self.time {
                // What piled up during a pause comes in no particular order.
                let delay = process.frozen_until - self.time + self.rng.u64(..3);
                return self.schedule(delay, scheduled);
            }
        }
        match scheduled {
            Scheduled::Wake(pid) => self.wake(pid),
            Scheduled::Deliver(pid, input) => self.step(pid, input),
            Scheduled::HandlerStep(pid, hold, handler_step) => self.run_handler_step(pid, hold, handler_step),
            Scheduled::Arrive(pid, id, request, faults) => self.arrive(pid, id, request, faults),
            Scheduled::Kcl(index) => self.run_kcl(index),
            Scheduled::Commit(transaction) => self.commit(*transaction),
        }
    }

    fn wake(&mut self, pid: Pid) {
        if self.processes[pid].alarm > self.time {
            return;
        }
        for _ in 0..MOST_IDLE_WAKES {
            let process = &mut self.processes[pid];
            if process.wake_at.is_none_or(|at| at > process.clock.read(self.time).monotonic) {
                process.alarm = Millis::MAX;
                return self.set_alarm(pid);
            }
            self.step(pid, Input::Tick);
        }
        panic!("worker {pid} keeps asking to be woken in the past");
    }

    fn set_alarm(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        let at = process.wake_at.map_or(Millis::MAX, |at| process.clock.reaches(at).max(self.time));
        if at < process.alarm {
            process.alarm = at;
            self.schedule(at - self.time, Scheduled::Wake(pid));
        }
    }

    pub(super) fn step(&mut self, pid: Pid, input: Input) {
        if let Input::Replied { id, reply } = &input {
            self.timeline_reply(pid, *id, reply);
        }
        let process = &mut self.processes[pid];
        let Some(worker) = &mut process.worker else { return };
        let now = process.clock.read(self.time);
        let step = match (worker, &mut process.trace) {
            (Core::Current(worker), Some(trace)) => trace.record(worker, now, input),
            (Core::Current(worker), None) => worker.step(now, input),
            (Core::Released(worker), _) => worker.step(now, input),
        };
        process.wake_at = step.wake_at;
        step.actions.into_iter().for_each(|action| self.act(pid, action));
        self.set_alarm(pid);
    }

    fn timeline_reply(&mut self, pid: Pid, id: Id, reply: &Reply) {
        if !self.timeline.enabled {
            return;
        }
        let key = match reply {
            Reply::Found(row) | Reply::Written(Outcome::Applied(Some(row)) | Outcome::Rejected(Some(row))) => {
                leasekit_core::lease::decode(row).ok().flatten().map(|lease| lease.key)
            }
            _ => None,
        };
        self.note(pid, key.as_deref(), || format!("hears #{id}: {}", describe_reply(reply)));
    }

    fn act(&mut self, pid: Pid, action: Action) {
        match action {
            Action::Send { id, request } => self.send(pid, id, request),
            // A real request can land after it was aborted, and its reply can already be queued.
            Action::Cancel { .. } => {}
            Action::ListKeys { id } => {
                let is_sick = self.processes[pid].sickness == Some(Sickness::Listings);
                if is_sick {
                    self.suffer(pid);
                }
                let input = match self.listing.clone().filter(|_| !is_sick) {
                    Some(keys) if self.processes[pid].has_heartbeats => Input::Listed { id, keys },
                    Some(keys) => Input::Listed { id, keys: without_weights(keys) },
                    None => Input::ListingFailed { id, message: "the directory is down".into() },
                };
                let delay = CALL_MS + self.fault_rates.draw(&mut self.rng).reply_delay;
                self.schedule(delay, Scheduled::Deliver(pid, input));
            }
            Action::Start(grant) => self.start_handler(pid, grant),
            Action::Extend { hold, until } => self.extend_hold(pid, hold, until),
            Action::ExtendAll { until, except } => {
                let is_open = |handler: &Handler| self.checker.holds[handler.index].ended_at.is_none();
                let holds = self.processes[pid].handlers.iter().filter(|(id, it)| is_open(it) && !except.contains(id));
                for hold in holds.map(|(id, _)| *id).collect::<Vec<_>>() {
                    self.extend_hold(pid, hold, until);
                }
            }
            Action::WindUp { hold, .. } => self.tell_handler(pid, hold, None),
            Action::End { hold, reason, .. } => self.tell_handler(pid, hold, Some(reason)),
            Action::Saved { call, error } => self.saved(pid, call, error),
            Action::Linked { hold, link } => self.linked(pid, hold, link.expect("a sound cursor is linked")),
            Action::Report { event, message, .. } => {
                let key = match &event {
                    Event::Acquired { key, .. }
                    | Event::WindingUp { key, .. }
                    | Event::Released { key, .. }
                    | Event::Lost { key, .. }
                    | Event::HandlerFailed { key, .. } => Some(&**key),
                    _ => None,
                };
                self.note(pid, key, || format!("** {message}"));
                if let Event::Rejoined { worker } = &event {
                    self.processes[pid].id.clone_from(worker);
                }
                if let Event::Draining { on } = event {
                    self.processes[pid].is_draining = on;
                }
                self.processes[pid].events.push(event);
            }
            Action::Stopped { error } => {
                self.processes[pid].failure = error;
                self.note(pid, None, || "has stopped".into());
                assert!(self.processes[pid].saves.is_empty(), "worker {pid} stopped without answering every save");
                self.exit(pid);
            }
            Action::GaveUp { keys, .. } => self.processes[pid].gave_up = keys,
            action => panic!("no worker here is set up for {action:?}"),
        }
    }

    pub(super) fn exit(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        (process.worker, process.wake_at) = (None, None);
        for handler in std::mem::take(&mut process.handlers).into_values() {
            let hold = &mut self.checker.holds[handler.index];
            hold.ended_at.get_or_insert(self.time);
            hold.returned_at.get_or_insert(self.time);
        }
    }

    fn send(&mut self, pid: Pid, id: Id, request: Request) {
        self.note(pid, key_of(&request), || format!("sends #{id}: {}", describe_request(&request)));
        let process = &self.processes[pid];
        let call = Call { from: &process.name, request: &request, time: self.time };
        let mut faults =
            self.rule.as_mut().and_then(|rule| rule(call)).unwrap_or_else(|| self.fault_rates.draw(&mut self.rng));
        faults.lose_request |= process.cut_off_until[Side::of(&request) as usize] > self.time;
        faults.throttle |= self.throttled_until[Side::of(&request) as usize] > self.time;
        if process.sickness == Some(Sickness::Writes) && matches!(request, Request::Write(_)) {
            faults.lose_reply = true;
            self.suffer(pid);
        }

        if faults.lose_request || faults.throttle || faults.deny {
            return self.fail_call(pid, id, faults);
        }
        let mut delay = OUTBOUND_MS + faults.request_delay;
        if let Some(after) = faults.retry_after {
            self.schedule(delay, Scheduled::Arrive(pid, None, request.clone(), faults));
            delay += after + 1;
        }
        if let Some(after) = faults.ghost_after {
            self.schedule(delay + after + 1, Scheduled::Arrive(pid, None, request.clone(), faults));
        }
        self.schedule(delay, Scheduled::Arrive(pid, Some(id), request, faults));
    }

    fn fail_call(&mut self, pid: Pid, id: Id, faults: CallFaults) {
        let error = match faults.throttle {
            _ if faults.deny => StoreError::new(StoreErrorKind::Denied, "the credentials have expired"),
            true => StoreError::new(StoreErrorKind::Throttled, "the table is throttled"),
            false if faults.loudly => StoreError::new(StoreErrorKind::Unavailable, "the connection broke"),
            false => return,
        };
        self.schedule(CALL_MS, Scheduled::Deliver(pid, Input::Replied { id, reply: Reply::Failed(error) }));
    }

    pub(super) fn call_workers(&mut self, request: &Request, faults: CallFaults) -> Reply {
        match request {
            Request::Scan { after } => {
                Reply::Page(self.workers.scan(after, self.time, faults.staleness, &mut self.rng).0)
            }
            Request::Get { key } => {
                self.workers.usage.gets += 1;
                self.workers.row(key).cloned().map_or(Reply::Missing, Reply::Found)
            }
            Request::Write(write) => {
                let mut write = write.clone();
                write.patch.retain(|change| !self.drops_announcements || change.attribute != "changes");
                Reply::Written(match self.workers.write(&write, self.time) {
                    Outcome::Rejected(row) => Outcome::Rejected(row.filter(|_| !faults.hide_row)),
                    applied => applied,
                })
            }
            _ => panic!("{request:?} is not for the worker rows"),
        }
    }

    fn arrive(&mut self, pid: Pid, id: Option<Id>, request: Request, faults: CallFaults) {
        let mut delay = CALL_MS - OUTBOUND_MS + faults.reply_delay;
        let reply = match &request {
            Request::Scan { after } => {
                let (page, rows) = self.table.scan(after, self.time, faults.staleness, &mut self.rng);
                delay += THOUSAND_ROWS_MS * rows as Millis / 1000;
                Reply::Page(page)
            }
            Request::List(_) => unreachable!("only a scheduler has an index"),
            Request::Get { key } => {
                self.table.usage.gets += 1;
                self.table.row(key).cloned().map_or(Reply::Missing, Reply::Found)
            }
            Request::Workers(request) => self.call_workers(request, faults),
            Request::Direct(call) => self.kcl_state(self.id(pid).to_owned(), call),
            Request::Write(write) => Reply::Written(match self.table.write(write, self.time) {
                Outcome::Rejected(row) => Outcome::Rejected(row.filter(|_| !faults.hide_row)),
                applied => {
                    let tell = || format!("applies, from worker {pid}: {}", describe_request(&request));
                    self.timeline.note(self.time, "table", Some(&write.key), tell);
                    self.checker.applied(Some(pid), write, false);
                    self.check_effects(write);
                    applied
                }
            }),
        };
        let Some(id) = id else { return };
        if faults.lose_reply || self.processes[pid].cut_off_until[Side::of(&request) as usize] > self.time {
            return self.fail_call(pid, id, faults);
        }
        if let Some(after) = faults.echo_after {
            self.schedule(delay + after, Scheduled::Deliver(pid, Input::Replied { id, reply: reply.clone() }));
        }
        self.schedule(delay, Scheduled::Deliver(pid, Input::Replied { id, reply }));
    }
}
