"""The plain values that go in and come out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal, Self, TypeVar

T = TypeVar("T")

Timeout = float | timedelta | None
"""Seconds, as in `threading`, or a `timedelta`. `None` is no limit."""


def duration_of(timeout: Timeout) -> timedelta | None:
    if timeout is None or timeout == float("inf"):
        return None
    return max(timeout if isinstance(timeout, timedelta) else timedelta(seconds=timeout), timedelta(0))


def _time(epoch_ms: int) -> datetime:
    return datetime.fromtimestamp(epoch_ms / 1000, UTC)


@dataclass(frozen=True)
class Key:
    """A key that starts only once its `parents` are finished, or that has a `weight`."""

    key: str
    parents: Sequence[str] = ()
    weight: int | None = None


@dataclass(frozen=True)
class Prepared:
    """A checkpoint that an earlier holder prepared, and did not commit."""

    cursor: str
    state: bytes | None


@dataclass(frozen=True)
class Event:
    """Something that a worker has done or noticed. `details` has the members that its `kind` has in Node."""

    kind: str
    level: str
    message: str
    key: str | None
    details: Mapping[str, Any]

    @classmethod
    def read(cls, text: str, level: str, message: str) -> Self:
        details = json.loads(text)
        return cls(details["kind"], level, message, details.get("key"), details)


@dataclass(frozen=True)
class Holder:
    """The id of the worker that holds a key, and the address that it has stated."""

    holder: str
    address: str | None


@dataclass(frozen=True)
class Snapshot:
    """How a worker is. `details` has all that its JSON has, such as its counts."""

    state: str
    healthy: bool
    ready: bool
    live: bool
    held: int
    details: Mapping[str, Any]

    @classmethod
    def read(cls, text: str) -> Self:
        it = json.loads(text)
        return cls(it["state"], it["healthy"], it["ready"], it["live"], it["held"], it)


@dataclass(frozen=True)
class Tally:
    """How the runs of a `run_due` have ended."""

    completed: int
    failed: int
    interrupted: int


@dataclass(frozen=True)
class LastRun:
    """How a key's last run has ended."""

    at: datetime
    outcome: Literal["completed", "failed", "interrupted"]
    error: str | None


@dataclass(frozen=True)
class KeyInfo:
    """A scheduler's key as it is now."""

    key: str
    state: Literal["asleep", "due", "running", "retrying", "failed", "paused"]
    next_at: datetime | None
    cursor: str | None
    attempts: int
    holder: str | None
    last_run: LastRun | None

    @classmethod
    def read(cls, text: str) -> Self | None:
        if (it := json.loads(text)) is None:
            return None
        last = it["lastRun"] and LastRun(_time(it["lastRun"]["atMs"]), it["lastRun"]["outcome"], it["lastRun"]["error"])
        next_at = None if it["nextAtMs"] is None else _time(it["nextAtMs"])
        return cls(it["key"], it["state"], next_at, it["cursor"], it["attempts"], it["holder"], last)


@dataclass(frozen=True)
class Group:
    """How many of a scheduler's keys are in one state, and the first 20 of them."""

    count: int
    keys: Sequence[str]


@dataclass(frozen=True)
class Status:
    """A scheduler's keys that are not asleep. `details` has all that its JSON has, such as its findings."""

    due: Group
    running: Group
    retrying: Group
    failed: Group
    paused: Group
    details: Mapping[str, Any]

    @classmethod
    def read(cls, text: str) -> Self:
        it = json.loads(text)
        groups = (it[name] for name in ("due", "running", "retrying", "failed", "paused"))
        due, running, retrying, failed, paused = (Group(g["count"], [e["key"] for e in g["keys"]]) for g in groups)
        return cls(due, running, retrying, failed, paused, it)


@dataclass(frozen=True)
class Why:
    """What a key is doing, or what keeps it from running. `advice` says that, and what to do, in one sentence."""

    key: str
    reason: str
    advice: str
    listed: bool | None
    holder: str | None
    failures: int
    last_error: str | None
    waits_for: Sequence[str]
    checkpoint: str | None
    held_since: datetime | None
    progress_at: datetime | None
    succeeded_at: datetime | None
    next_at: datetime | None
    retry_at: datetime | None

    @classmethod
    def read(cls, text: str) -> Self:
        it = json.loads(text)
        plain = ("key", "reason", "advice", "listed", "holder", "failures", "lastError", "waitsFor", "checkpoint")
        times = ("heldSinceMs", "progressAtMs", "succeededAtMs", "nextAtMs", "retryAtMs")
        values: list[Any] = [it[name] for name in plain] + [it[name] and _time(it[name]) for name in times]
        return cls(*values)


@dataclass(frozen=True)
class Leader:
    """Who leads an election."""

    value: str
    token: int
    services: Mapping[str, str]

    @classmethod
    def read(cls, text: str) -> Self | None:
        it = json.loads(text)
        return None if it is None else cls(it["value"], int(it["token"]), dict(it["services"]))


@dataclass(frozen=True)
class OnceOutcome(Generic[T]):
    """What came of a call of `once`. If it `ran`, `value` is what the work returned."""

    status: Literal["ran", "done", "running"]
    period: str
    value: T | None
