"""Opening a store."""

from collections.abc import Coroutine
from types import EllipsisType
from typing import Any, Unpack, overload

from . import _native, _pump
from ._errors import ForkError
from ._leases import BaseBatch, BaseHold, BaseTurn
from ._local import Local
from ._options import StoreOptions
from ._transactions import Awaited, run_in

_Lease = BaseHold | BaseBatch | BaseTurn
_Cursor = str | _native.Record | EllipsisType


class Store:
    """Where the leases are kept. One store serves threads and asyncio, and a forked child connects anew."""

    def __init__(self, url: str, options: StoreOptions):
        self._native = Local(lambda: _open(url, options))

    @overload
    def checkpoint_in(  # type: ignore[overload-overlap]
        self, transaction: Awaited, hold: _Lease, cursor: _Cursor = ...
    ) -> Coroutine[Any, Any, None]: ...
    @overload
    def checkpoint_in(self, transaction: object, hold: _Lease, cursor: _Cursor = ...) -> None: ...
    def checkpoint_in(self, transaction: object, hold: _Lease, cursor: _Cursor = ...) -> Any:
        """Put a checkpoint into your open PostgreSQL transaction. Await it if your driver is asynchronous.

        The transaction can then commit only if no later hold of the key has begun, and the hold's checkpoint before
        this one has committed. For a batch, `cursor` is one of its records, by default the last. Without a cursor, a
        hold or a turn only fences. `None` is refused.

        A refusal raises `LeaseLost`, makes the transaction fail and ends the hold. Outside a transaction it raises
        `CheckpointRefused`.
        """
        if not isinstance(hold, _Lease):
            raise TypeError("give the transaction, and then the hold, run, batch or turn that leasekit gave you")
        native = hold._batch if isinstance(hold, BaseBatch) else hold._native
        return run_in(transaction, _native.checkpoint_in(self._native(), native, cursor))


def _open(url: str, options: StoreOptions) -> _native.Store:
    _pump.follow_log_level()
    store = _native.Store(url, dict(options))
    if store.is_sqlite and _pump.has_inherited_sqlite:
        raise ForkError("SQLite's locks do not survive a fork; fork before you first use the store, or use spawn")
    _pump.has_sqlite |= store.is_sqlite
    return store


def native_of(store: Store) -> _native.Store:
    if not isinstance(store, Store):
        raise TypeError("the first argument must be a store, from leasekit.open(url)")
    return store._native()


def open(url: str, **options: Unpack[StoreOptions]) -> Store:
    """The store at a URL. Nothing is sent before it is first used.

    The URL is `postgres://USER@HOST/DATABASE?scope=JOB`, `dynamodb://TABLE`, `sqlite:PATH` or `memory:`. Locks and
    elections also take `etcd://HOST:PORT` and `zk://HOST:PORT`.
    """
    return Store(url, options)
