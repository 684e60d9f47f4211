"""Locks, elections and `once`, for threads."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import current_thread
from typing import Self, TypeVar, Unpack

from .. import _native
from .._base import Contender
from .._calls import wait
from .._errors import Closed, ForkError, LeaseLost, WaitTimedOut
from .._leases import BaseTurn
from .._options import ElectionOptions, LockOptions, OnceOptions
from .._store import Store, native_of
from .._values import Leader, OnceOutcome, Timeout, duration_of
from .._worker import check_has_run
from .threads import check_blocking

T = TypeVar("T")


class Turn(BaseTurn):
    """One turn at a lock. While contact is in doubt it is not `held`, and it can come back. `with` releases it."""

    def wait(self, timeout: Timeout = None) -> bool:
        """Sleep until it is `stopping`, or for `timeout`. Return whether it is stopping."""
        return bool(wait(self._native.wait(duration_of(timeout))))

    def release(self) -> None:
        """End the turn. It raises `LeaseLost` if that was lost, since the work may then not have been alone."""
        wait(self._native.release())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A loss must not hide the block's own exception, and a forked child leaves the turn to its parent.
        with suppress(ForkError, *([LeaseLost] if kind else [])):
            self.release()


class Leadership(Turn):
    """A turn as an election's leader."""

    def proclaim(self, value: str) -> None:
        """Change the value that observers see, if this still leads."""
        wait(self._native.publish(None, value))

    def register(self, service: str, address: str) -> None:
        """Add a service's address, if this still leads. It ends with the leadership."""
        wait(self._native.publish(service, address))


class OnceRun(Turn):
    """The turn under which the work of `once` runs."""

    @property
    def period(self) -> str:
        """The period's name, or the time at which it began."""
        return self._native.period()


class Lock(Contender[_native.Lock]):
    """A lock across processes. It is not reentrant. `with` waits for a turn, and releases that."""

    @property
    def held(self) -> bool:
        """Whether this object has a turn now."""
        return self._native().is_held()

    def acquire(self, timeout: Timeout = None) -> Turn:
        """Wait for a turn. It raises `WaitTimedOut` after `timeout`."""
        return self._won(current_thread(), Turn(wait(self._native().acquire(duration_of(timeout)))))

    def try_acquire(self) -> Turn | None:
        """Take a turn, unless someone has the lock."""
        with suppress(WaitTimedOut):
            return self.acquire(0)
        return None

    def release(self) -> None:
        """Release this object's turn, whichever thread acquired it. For a semaphore, release the turn itself."""
        wait(self._release(current_thread()))

    def __enter__(self) -> Turn:
        return self._enter(current_thread(), self.acquire())

    def __exit__(self, *raised: object) -> None:
        self._leave(current_thread()).__exit__(*raised)


class Election(Contender[_native.Election]):
    """One candidate, with which anyone can also see who leads. `with` waits until it leads, and resigns."""

    @property
    def is_leader(self) -> bool:
        """Whether this candidate leads now."""
        return self._native().is_held()

    def campaign(self, timeout: Timeout = None) -> Leadership:
        """Wait until this candidate leads. It raises `WaitTimedOut` after `timeout`."""
        return self._won(current_thread(), Leadership(wait(self._native().acquire(duration_of(timeout)))))

    def lead(self, work: Callable[[Leadership], object]) -> None:
        """Run `work` while this candidate leads, and campaign again whenever it has returned for `stopping`."""
        check_blocking("the work", work)
        wait(self._native().lead(), lambda turn: check_has_run(work(Leadership(turn))))

    def resign(self) -> None:
        """Step down, whichever thread campaigned."""
        wait(self._release(current_thread()))

    def close(self) -> None:
        """Resign, and end every campaign and observer for good."""
        wait(self._native().close())

    def leader(self) -> Leader | None:
        """Who leads now, if anyone."""
        return Leader.read(wait(self._native().leader()))

    def observe(self) -> Iterator[Leader | None]:
        """Who leads: at first as it is now, and then after each change."""
        with suppress(Closed):
            observer = wait(self._native().observe())
            while True:
                yield Leader.read(wait(observer.next()))

    def __enter__(self) -> Leadership:
        return self._enter(current_thread(), self.campaign())

    def __exit__(self, *raised: object) -> None:
        self._leave(current_thread()).__exit__(*raised)


def lock(store: Store, name: str, **options: Unpack[LockOptions]) -> Lock:
    """The lock with this name, or with `permits` a semaphore."""
    return Lock(_native.Lock, store, name, options)


def election(store: Store, name: str, **options: Unpack[ElectionOptions]) -> Election:
    """A candidate in the election with this name."""
    return Election(_native.Election, store, name, options)


def once(store: Store, name: str, work: Callable[[OnceRun], T], **options: Unpack[OnceOptions]) -> OnceOutcome[T]:
    """Run `work`, unless another caller has done it for this period or is at it. Give `every`, `cron` or `period`."""
    check_blocking("the work", work)
    values: list[T] = []

    def perform(turn: _native.Turn) -> None:
        values.append(work(OnceRun(turn)))
        check_has_run(values[0])

    status, period = wait(_native.once(native_of(store), name, dict(options)), perform)
    return OnceOutcome(status, period, values[0] if values else None)
