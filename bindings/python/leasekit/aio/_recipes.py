"""Locks, elections and `once`, for tasks."""

from asyncio import current_task
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Self, TypeVar, Unpack

from .. import _native
from .._base import Contender
from .._calls import outcome
from .._errors import Closed, ForkError, LeaseLost, WaitTimedOut
from .._leases import BaseTurn
from .._options import ElectionOptions, LockOptions, OnceOptions
from .._store import Store, native_of
from .._values import Leader, OnceOutcome, Timeout, duration_of
from ._tasks import awaited
from ._watch import Watch

T = TypeVar("T")


class Turn(BaseTurn):
    """One turn at a lock. While contact is in doubt it is not `held`, and it can come back.

    `async with` releases it. A loss cancels that block, which then raises `LeaseLost`.
    """

    async def wait(self, timeout: Timeout = None) -> bool:
        """Sleep until it is `stopping`, or for `timeout`. Return whether it is stopping."""
        return bool(await outcome(self._native.wait(duration_of(timeout))))

    async def release(self) -> None:
        """End the turn. It raises `LeaseLost` if that was lost, since the work may then not have been alone."""
        await outcome(self._native.release())

    async def __aenter__(self) -> Self:
        self._watch = Watch(self._native).__enter__()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self._watch.__exit__(kind)
        finally:
            # A loss must not hide the block's own exception, and a forked child leaves the turn to its parent.
            with suppress(ForkError, *([LeaseLost] if kind else [])):
                await self.release()


class Leadership(Turn):
    """A turn as an election's leader."""

    async def proclaim(self, value: str) -> None:
        """Change the value that observers see, if this still leads."""
        await outcome(self._native.publish(None, value))

    async def register(self, service: str, address: str) -> None:
        """Add a service's address, if this still leads. It ends with the leadership."""
        await outcome(self._native.publish(service, address))


class OnceRun(Turn):
    """The turn under which the work of `once` runs."""

    @property
    def period(self) -> str:
        """The period's name, or the time at which it began."""
        return self._native.period()


class Lock(Contender[_native.Lock]):
    """A lock across processes. It is not reentrant. `async with` waits for a turn, and releases that."""

    @property
    def held(self) -> bool:
        """Whether this object has a turn now."""
        return self._native().is_held()

    async def acquire(self, timeout: Timeout = None) -> Turn:
        """Wait for a turn. It raises `WaitTimedOut` after `timeout`."""
        return self._won(current_task(), Turn(await outcome(self._native().acquire(duration_of(timeout)))))

    async def try_acquire(self) -> Turn | None:
        """Take a turn, unless someone has the lock."""
        with suppress(WaitTimedOut):
            return await self.acquire(0)
        return None

    async def release(self) -> None:
        """Release this object's turn, whichever task acquired it. For a semaphore, release the turn itself."""
        await outcome(self._release(current_task()))

    async def __aenter__(self) -> Turn:
        return await self._enter(current_task(), await self.acquire()).__aenter__()

    async def __aexit__(self, *raised: object) -> None:
        await self._leave(current_task()).__aexit__(*raised)


class Election(Contender[_native.Election]):
    """One candidate, with which anyone can also see who leads. `async with` waits until it leads, and resigns."""

    @property
    def is_leader(self) -> bool:
        """Whether this candidate leads now."""
        return self._native().is_held()

    async def campaign(self, timeout: Timeout = None) -> Leadership:
        """Wait until this candidate leads. It raises `WaitTimedOut` after `timeout`."""
        return self._won(current_task(), Leadership(await outcome(self._native().acquire(duration_of(timeout)))))

    async def lead(self, work: Callable[[Leadership], Awaitable[object]]) -> None:
        """Run `work` while this candidate leads, and campaign again whenever it has returned for `stopping`."""

        async def perform(turn: _native.Turn) -> None:
            with Watch(turn):
                await awaited(work(Leadership(turn)))

        await outcome(self._native().lead(), perform)

    async def resign(self) -> None:
        """Step down, whichever task campaigned."""
        await outcome(self._release(current_task()))

    async def close(self) -> None:
        """Resign, and end every campaign and observer for good."""
        await outcome(self._native().close())

    async def leader(self) -> Leader | None:
        """Who leads now, if anyone."""
        return Leader.read(await outcome(self._native().leader()))

    async def observe(self) -> AsyncIterator[Leader | None]:
        """Who leads: at first as it is now, and then after each change."""
        with suppress(Closed):
            observer = await outcome(self._native().observe())
            while True:
                yield Leader.read(await outcome(observer.next()))

    async def __aenter__(self) -> Leadership:
        return await self._enter(current_task(), await self.campaign()).__aenter__()

    async def __aexit__(self, *raised: object) -> None:
        await self._leave(current_task()).__aexit__(*raised)


def lock(store: Store, name: str, **options: Unpack[LockOptions]) -> Lock:
    """The lock with this name, or with `permits` a semaphore."""
    return Lock(_native.Lock, store, name, options)


def election(store: Store, name: str, **options: Unpack[ElectionOptions]) -> Election:
    """A candidate in the election with this name."""
    return Election(_native.Election, store, name, options)


async def once(
    store: Store, name: str, work: Callable[[OnceRun], Awaitable[T]], **options: Unpack[OnceOptions]
) -> OnceOutcome[T]:
    """Run `work`, unless another caller has done it for this period or is at it. Give `every`, `cron` or `period`."""
    values: list[T] = []

    async def perform(turn: _native.Turn) -> None:
        with Watch(turn):
            values.append(await awaited(work(OnceRun(turn))))

    status, period = await outcome(_native.once(native_of(store), name, dict(options)), perform)
    return OnceOutcome(status, period, values[0] if values else None)
