"""What a handler in a task is given."""

from collections.abc import AsyncIterator

from .._calls import outcome
from .._leases import BaseBatch, BaseHold, BaseRun, BaseShard
from .._native import Record
from .._values import Timeout, duration_of


class Hold(BaseHold):
    """This worker's right to one key, until the handler returns or the hold is lost."""

    async def wait(self, timeout: Timeout = None) -> bool:
        """Sleep until it is `stopping`, or for `timeout`. Return whether it is stopping."""
        return bool(await outcome(self._native.wait(duration_of(timeout))))

    async def checkpoint(self, cursor: str) -> None:
        """Store where work resumes. While the store is away this waits, until it raises `LeaseLost`."""
        await outcome(self._native.checkpoint(cursor))

    async def prepare(self, cursor: str, state: bytes | None = None) -> None:
        """Store the first phase of a checkpoint. `checkpoint` commits it."""
        await outcome(self._native.prepare(cursor, state))

    async def finish(self) -> None:
        """Mark the key as done for good. That ends the hold."""
        await outcome(self._native.finish())


class Run(BaseRun, Hold):
    """One run of a scheduler's key. It is a hold that refuses to `finish`."""


class Batch(BaseBatch):
    """Records of one shard. A handler that returns has handled them all; to stop in the middle, raise."""

    async def checkpoint(self, record: Record | None = None) -> None:
        """Store that this record is handled, with all before it. By default it is the last that the handler has."""
        await outcome(self._batch.checkpoint(record))

    async def prepare(self, record: Record, state: bytes | None = None) -> None:
        """Store the first phase of a checkpoint."""
        await outcome(self._batch.prepare(record, state))


class Shard(BaseShard):
    """The batches of a held shard. Asking for the next says that the one before is handled."""

    async def __aiter__(self) -> AsyncIterator[Batch]:
        while batch := await outcome(self._shard.next()):
            yield Batch(batch)
