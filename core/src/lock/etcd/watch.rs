//! The watch on every contender's key.

use super::{EtcdProtocol, wire};
use crate::{
    Millis,
    base::EndReason,
    lock::state::{ContenderState, Phase},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Watch {
    Off,
    Starting,
    /// It misses nothing from now on, but something may have happened since this contender's last read.
    Started,
    /// A read has followed its start, so with its events this contender knows the whole story.
    Trusted,
}

impl EtcdProtocol {
    pub(super) fn stop_watching(&mut self, again_after: Millis, turn: &mut ContenderState) {
        turn.drop_watches();
        self.unread.clear();
        self.watch = Watch::Off;
        self.watch_at = turn.now.monotonic + again_after;
        self.read_follows_watch = false;
    }

    /// Without a watch, this contender reads about ten times per lease duration.
    pub(super) fn watch_broke(&mut self, turn: &mut ContenderState) {
        self.stop_watching(turn.timing().short_interval(), turn);
        self.must_read = true;
    }

    pub(super) fn streamed(&mut self, bytes: &[u8], turn: &mut ContenderState) {
        self.unread.extend(bytes);
        while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
            let line: Vec<u8> = self.unread.drain(..=end).collect();
            let result = wire::read(200, &line).ok().and_then(|line| line.result);
            let Some(result) = result.filter(|result| !result.canceled) else { return self.watch_broke(turn) };
            if result.created {
                self.watch = Watch::Started;
                self.must_read = true;
            }
            // A member that lags starts the watch in the past, when a key of the same name may have been another.
            let since = self.place.as_ref().map_or(0, |place| place.created);
            let news = result.events.into_iter().filter(|event| event.kv.mod_revision > since);
            let keys = news.map(|event| event.kv.key);
            let gone: Vec<String> = keys.filter(|key| !wire::is_nested(key, &turn.settings.name)).collect();
            if gone.contains(&wire::encode(&self.key(turn))) {
                return self.displaced(EndReason::Deleted, turn);
            }
            match &mut self.place {
                _ if gone.is_empty() => {}
                Some(place) if self.watch == Watch::Trusted => {
                    place.ahead.retain(|key| !gone.contains(key));
                    if turn.phase == Phase::Waiting && place.has_room(turn) {
                        self.take_turn(turn);
                    }
                }
                _ => self.must_read = true,
            }
        }
    }
}
