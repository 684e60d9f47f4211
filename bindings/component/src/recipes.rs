//! The `recipes` interface.

use std::cell::RefCell;

use leasekit_core::{
    base::{Machine, Step},
    lock::*,
};

use crate::{Exports, mirror::Convert, wit::recipes as r};

by_into!(u16 => u16, i32 => i32, (String, String) => (String, String));

variant!(r::Role { Lock, Candidate, Observer });
variant!(r::Backend { Store, Etcd(cluster), Zookeeper });
variant!(r::Request { Store(request), Http(call), Zookeeper(call) });
variant!(r::ConnectionState { Suspended, Reconnected, Lost });
variant!(r::ZookeeperOperation {
    Connect,
    Close,
    CreateParent,
    Create,
    Enqueue,
    Get,
    Exists,
    List,
    Check,
    Set,
    Delete
});
record!(r::Etcd { endpoints, user, password });
record!(r::HttpCall { url, body, authorization, stream });
record!(r::ZookeeperCall { operation, path, data, watch, session_timeout_ms });
record!(r::ZookeeperAnswer { code, names, data, czxid, session_timeout_ms });
mirror!(@from Deadlines, r::Window; [Deadlines { until, ends_at }] [r::Window { until, ends_at }] until ends_at);
mirror!(@from Leader, r::Leader;
    [Leader { value, token, services, .. }] [r::Leader { value, token, services }] value token services
);
mirror!(Reply, r::Reply;
    [Reply::Store(reply)] [r::Reply::Store(reply)] reply,
    [Reply::Http { status, body }] [r::Reply::Http(r::HttpResponse { status, body })] status body,
    [Reply::Zookeeper(answer)] [r::Reply::Zookeeper(answer)] answer,
    [Reply::Failed(error)] [r::Reply::Failed(error)] error,
);
mirror!(@from r::Input, Input;
    [r::Input::Tick] [Input::Tick],
    [r::Input::Replied(r::Replied { id, reply })] [Input::Replied { id, reply }] id reply,
    [r::Input::Publish(r::Publish { call, service, text })] [Input::Publish { call, service, text }] call service text,
    [r::Input::Stop] [Input::Stop]
);
// A period, and all that follows from one, comes only through `machines`.
mirror!(@from Outcome, r::Outcome;
    [Outcome::Done | Outcome::AlreadyDone] [r::Outcome::Done],
    [Outcome::Lost { reason, message }] [r::Outcome::Lost(r::End { reason, message })] reason message,
    [Outcome::TimedOut { undecided, message }] [r::Outcome::TimedOut(r::TimedOut { undecided, message })] undecided message,
    [Outcome::Failed { error }] [r::Outcome::Failed(error)] error
);
mirror!(@from Action, r::Action;
    [Action::Send { id, request }] [r::Action::Send(r::Send { id, request })] id request,
    [Action::Cancel { id }] [r::Action::Cancel(id)] id,
    [Action::Won { token, key, holder, window }] [r::Action::Won(r::Won { token, key, holder, window })] token key holder window,
    [Action::Extend { window }] [r::Action::Extend(window)] window,
    [Action::Connection { state }] [r::Action::Connection(state)] state,
    [Action::End { reason, message }] [r::Action::End(r::End { reason, message })] reason message,
    [Action::Published { call, error }] [r::Action::Published(r::Published { call, error })] call error,
    [Action::Observed { leader }] [r::Action::Observed(leader)] leader,
    [Action::Warn { message } | Action::Period { name: message }] [r::Action::Warn(message)] message,
    [Action::Settled { outcome, memo }] [r::Action::Settled(r::Settled { outcome, memo })] outcome memo
);

impl Convert<Settings> for r::Settings {
    fn convert(self) -> Settings {
        let mut settings = Settings::new(self.name, self.role.convert());
        settings.backend = self.backend.convert();
        settings.worker = self.worker;
        settings.value = self.value;
        settings.wait_ms = self.wait_ms;
        settings.lease_duration_ms = self.lease_duration_ms;
        settings.renew_interval_ms = self.renew_interval_ms;
        settings.retry_delay_ms = self.retry_delay_ms;
        settings.renew_timeout_ms = self.renew_timeout_ms;
        settings.request_timeout_ms = self.request_timeout_ms;
        settings.observe_timeout_ms = self.observe_timeout_ms;
        settings.max_clock_skew_ms = self.max_clock_skew_ms;
        settings.memo = self.memo;
        settings
    }
}

impl r::Guest for Exports {
    type Contender = RefCell<Contender>;
}

impl r::GuestContender for RefCell<Contender> {
    fn start(settings: r::Settings, seed: u64) -> Result<r::Contender, String> {
        let contender = Contender::new(settings.convert(), seed).map_err(|error| error.to_string())?;
        Ok(r::Contender::new(RefCell::new(contender)))
    }

    fn step(&self, now: r::Now, input: r::Input) -> r::Step {
        let Step { actions, wake_at } = self.borrow_mut().step(now.convert(), input.convert());
        r::Step { actions: actions.convert(), wake_at }
    }
}
