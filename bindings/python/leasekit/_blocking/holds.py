"""What a handler in a thread is given."""

from collections.abc import Iterator

from .._calls import wait
from .._leases import BaseBatch, BaseHold, BaseRun, BaseShard
from .._native import Record
from .._values import Timeout, duration_of


class Hold(BaseHold):
    """This worker's right to one key, until the handler returns or the hold is lost."""

    def wait(self, timeout: Timeout = None) -> bool:
        """Sleep until it is `stopping`, or for `timeout`. Return whether it is stopping."""
        return bool(wait(self._native.wait(duration_of(timeout))))

    def checkpoint(self, cursor: str) -> None:
        """Store where work resumes. While the store is away this waits, until it raises `LeaseLost`."""
        wait(self._native.checkpoint(cursor))

    def prepare(self, cursor: str, state: bytes | None = None) -> None:
        """Store the first phase of a checkpoint. `checkpoint` commits it."""
        wait(self._native.prepare(cursor, state))

    def finish(self) -> None:
        """Mark the key as done for good. That ends the hold."""
        wait(self._native.finish())


class Run(BaseRun, Hold):
    """One run of a scheduler's key. It is a hold that refuses to `finish`."""


class Batch(BaseBatch):
    """Records of one shard. A handler that returns has handled them all; to stop in the middle, raise."""

    def checkpoint(self, record: Record | None = None) -> None:
        """Store that this record is handled, with all before it. By default it is the last that the handler has."""
        wait(self._batch.checkpoint(record))

    def prepare(self, record: Record, state: bytes | None = None) -> None:
        """Store the first phase of a checkpoint."""
        wait(self._batch.prepare(record, state))


class Shard(BaseShard):
    """The batches of a held shard. Asking for the next says that the one before is handled."""

    def __iter__(self) -> Iterator[Batch]:
        while batch := wait(self._shard.next()):
            yield Batch(batch)
