"""The exceptions, and finding one among the causes of another."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from . import _native

EndReason = Literal[
    "released", "finished", "expired", "taken", "deleted", "damaged", "windUpTimeout", "outOfStep", "repeated"
]


class Error(Exception):
    """The base of every error that leasekit raises."""

    def __str__(self) -> str:
        return str(self.args[0])


class InvalidSetting(Error, ValueError):
    """An argument has the right type, but a value that cannot work."""


class StoreError(Error):
    """The store is unusable. After a write it means "unknown", and never "not applied"."""

    def __init__(self, message: str, kind: Literal["unavailable", "throttled", "denied", "missingTable", "invalid"]):
        super().__init__(message, kind)
        self.kind = kind


class StreamError(Error):
    """A stream is missing, is not the table's, or cannot be reached from the start."""

    def __init__(self, message: str, kind: str):
        super().__init__(message, kind)
        self.kind = kind


class LeaseLost(Error):
    """A hold or a turn is over for good. Stop working on its key."""

    def __init__(self, message: str, reason: EndReason):
        super().__init__(message, reason)
        self.reason = reason


class CheckpointRefused(Error):
    """A checkpoint, or a wake in a transaction, cannot be stored as it is."""


class GaveUp(Error):
    """Of a fixed list, only `keys` are left, and they have used up `max_attempts`."""

    def __init__(self, message: str, keys: Sequence[str]):
        super().__init__(message, keys)
        self.keys = keys


class WaitTimedOut(Error, TimeoutError):
    """Someone else still has the turn. If it is `undecided`, that holder looks dead, and a longer wait would tell."""

    def __init__(self, message: str, undecided: bool = False):
        super().__init__(message)
        self.undecided = undecided


class Closed(Error):
    """The election is closed, or the interpreter is exiting."""


class ForkError(Error, RuntimeError):
    """A forked child has used something that only its parent can."""


class JobFailed(Error):
    """Stands for an exception of the application's, which is raised in its place."""


class RetryAfter(Exception):
    """Raise it from a handler to say when its key may run again, as for a 429. That replaces the back-off."""

    def __init__(self, when: datetime | timedelta):
        super().__init__(when)
        self.at = (datetime.now(UTC) + when if isinstance(when, timedelta) else when).astimezone(UTC)

    def __str__(self) -> str:
        return f"the key is to run again at {self.at.isoformat(timespec='seconds')}"


def causes_of(error: BaseException) -> list[BaseException]:
    """The error and all that it wraps, the outermost first."""
    causes = [error]
    for cause in causes:
        members = cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()
        inner = [it for it in (cause.__cause__, *members) if it is not None]
        causes.extend(it for it in inner if not any(it is known for known in causes))
    return causes


def sqlstate_of(error: BaseException) -> str:
    codes = (getattr(cause, name, None) for cause in causes_of(error) for name in ("sqlstate", "pgcode"))
    return next((code for code in codes if isinstance(code, str)), "")


def is_lease_lost(error: BaseException) -> bool:
    """Whether a hold is over: a `LeaseLost`, or a `COMMIT` that was refused, however a library has wrapped it."""
    return any(isinstance(it, LeaseLost) for it in causes_of(error)) or _native.is_refusal(sqlstate_of(error))


def describe(error: BaseException) -> str:
    """The error and its causes, on one line that Rust can take."""
    try:
        text = ": ".join(f"{type(it).__name__}: {it}".removesuffix(": ") for it in causes_of(error))
    except Exception:
        text = type(error).__name__
    return text.encode(errors="backslashreplace").decode()


def fail(job: _native.Job, error: BaseException) -> None:
    """End a job with an error."""
    at = next((it.at for it in causes_of(error) if isinstance(it, RetryAfter)), None)
    delay = max(at - datetime.now(UTC), timedelta(0)) if at else None
    code = sqlstate_of(error) if job.kind == "sql" else type(error).__name__
    job.fail(code, describe(error), delay, is_lease_lost(error))
