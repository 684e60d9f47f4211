"""The members of holds, runs, batches and turns that never wait."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Generic, Literal, TypeVar

from . import _native
from ._values import Prepared

N = TypeVar("N", _native.Hold, _native.Turn)


class Lease(Generic[N]):
    def __init__(self, native: N):
        self._native: N = native

    @property
    def key(self) -> str:
        """The unit of work."""
        return self._native.key()

    @property
    def token(self) -> int:
        """The fencing token, which is larger than that of every earlier holder."""
        return self._native.token()

    @property
    def held(self) -> bool:
        """Whether it is valid now, by the clocks. A process can pause just after, so fence with the token."""
        return self._native.is_held()

    @property
    def stopping(self) -> bool:
        """Whether the work should return. While it is still `held`, checkpoints work."""
        return self._native.is_stopping()

    @property
    def remaining(self) -> timedelta:
        """How long it lasts if no further renewal is confirmed."""
        return self._native.remaining()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key!r}, token {self.token}>"


class OnKey(Lease[_native.Hold]):
    @property
    def prepared(self) -> Prepared | None:
        """A checkpoint that an earlier holder prepared, and did not commit."""
        found = self._native.prepared()
        return found and Prepared(*found)

    @property
    def wind_up_reason(self) -> Literal["handoff", "stopping", "removed", "shed", "timedOut", "paused"] | None:
        """Why the handler was asked to return, if it was."""
        return self._native.wind_up_reason()


class BaseHold(OnKey):
    @property
    def cursor(self) -> str | None:
        """The last checkpoint when this hold began: where to resume."""
        return self._native.cursor()

    def alive(self) -> None:
        """Say that the handler is alive, for `progress_timeout`. It makes no request."""
        self._native.alive()

    def report_load(self, load: float) -> None:
        """Say how much work this key is, in a unit that all keys share. It needs heartbeats."""
        self._native.report_load(load)


class BaseRun(BaseHold):
    @property
    def attempt(self) -> int:
        """1, and one more for each run that has failed or crashed since one completed."""
        return self._native.attempt()

    @property
    def scheduled_for(self) -> datetime:
        """The occurrence that it serves, or else the time of its first wake."""
        return self._native.scheduled_for()

    def run_again_at(self, time: datetime) -> None:
        """Ask for another run. If the handler then raises, that time replaces the back-off."""
        self._native.run_again_at(time)

    def remove(self) -> None:
        """Delete the key if this run completes. A wake during the run makes it anew."""
        self._native.remove()


class BaseBatch(OnKey):
    stream: str
    shard: str
    lag: timedelta
    """How much older the first record is than the shard's newest."""
    attempt: int
    """1, and one more with each retry by this holder that begins at the same record."""
    last: Literal["shardEnd", "windUp"] | None
    """Why no batch follows, so that a handler with manual checkpoints can flush."""

    def __init__(self, batch: _native.Batch):
        super().__init__(batch.hold())
        self._batch = batch
        self.stream, self.shard, self.lag, self.attempt, self.last = batch.facts()

    @cached_property
    def records(self) -> list[_native.Record]:
        """The records, in order."""
        return self._batch.records()


class BaseShard(OnKey):
    def __init__(self, shard: _native.Shard):
        super().__init__(shard.hold())
        self._shard = shard
        self.stream, self.shard = shard.stream, shard.shard


class BaseTurn(Lease[_native.Turn]):
    def __init__(self, native: _native.Turn):
        super().__init__(native)
        native.keep()
