"""What the blocking calls and those of asyncio have in common."""

import sys
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Generic, TypeVar, Unpack, overload
from weakref import WeakKeyDictionary

from . import _native, _pump
from ._leases import BaseBatch, BaseShard, BaseTurn
from ._local import Local
from ._monitor import Monitor
from ._options import When
from ._store import Store, native_of
from ._transactions import Awaited, run_in
from ._worker import Jobs

B = TypeVar("B")
R = TypeVar("R", covariant=True)

Keys = str | Iterable[str]
"""One key or many."""
Begin = Callable[[_native.Stop], _native.Call]

DUE_LIMIT = timedelta(minutes=1)


def for_rust(options: Mapping[str, Any], **more: object) -> dict[str, Any]:
    monitor = options.get("monitor")
    if not isinstance(monitor, Monitor | None):
        raise TypeError("monitor must be a leasekit.Monitor()")
    return {**options, **more, "monitor": monitor and monitor._native()}


class BaseScheduler:
    def __init__(self, store: Store, name: str):
        self.name = name
        self._native = Local(lambda: _native.Scheduler(native_of(store), name))

    @overload
    def wake_in(self, transaction: Awaited, keys: Keys) -> Coroutine[Any, Any, None]: ...  # type: ignore[overload-overlap]
    @overload
    def wake_in(self, transaction: object, keys: Keys) -> None: ...
    def wake_in(self, transaction: object, keys: Keys) -> Any:
        """Wake the keys if your open PostgreSQL transaction commits. Await it if your driver is asynchronous."""
        return run_in(transaction, self._native().order_in(keys, None))

    @overload
    def schedule_in(  # type: ignore[overload-overlap]
        self, transaction: Awaited, keys: Keys, **when: Unpack[When]
    ) -> Coroutine[Any, Any, None]: ...
    @overload
    def schedule_in(self, transaction: object, keys: Keys, **when: Unpack[When]) -> None: ...
    def schedule_in(self, transaction: object, keys: Keys, **when: Unpack[When]) -> Any:
        """The same as `wake_in`, for `schedule`."""
        return run_in(transaction, self._native().order_in(keys, dict(when)))


def next_times(*, key: str = "", after: datetime | None = None, count: int = 5, **when: Unpack[When]) -> list[datetime]:
    """When a timer would fire, if it were set now or at `after`. Only `every` depends on the key."""
    return _native.next_times(dict(when), key, after or datetime.now(UTC), count)


@dataclass(frozen=True)
class EachRecord(Generic[B, R]):
    handler: Callable[[_native.Record, B], R]
    max_attempts: int | None
    on_give_up: Callable[[_native.Record, BaseException], R] | None


@dataclass(frozen=True)
class EachShard(Generic[B, R]):
    handler: Callable[[B], R]


def each_record(
    handler: Callable[[_native.Record, B], R],
    *,
    max_attempts: int | None = None,
    on_give_up: Callable[[_native.Record, BaseException], R] | None = None,
) -> EachRecord[B, R]:
    """A handler for `consume` that takes a record and its batch. After a failure only that record is tried again.

    After `max_attempts` by one holder, `on_give_up` gets the record and its last error. The record is passed once
    that has succeeded.
    """
    if (max_attempts is None) != (on_give_up is None):
        raise TypeError("give both max_attempts and on_give_up, or neither")
    return EachRecord(handler, max_attempts, on_give_up)


def each_shard(handler: Callable[[B], R]) -> EachShard[B, R]:
    """A handler for `consume` that is called once for each shard that the worker gets, and loops over its batches."""
    return EachShard(handler)


def plan_consume(
    store: Store,
    handler: Callable[[Any], object] | EachRecord[Any, object] | EachShard[Any, object],
    stream: Keys,
    options: Mapping[str, Any],
    kinds: tuple[type[BaseBatch], type[BaseShard]],
) -> tuple[Begin, Jobs]:
    """How to start a consumer, and its jobs. `kinds` are the classes that the handler is given."""
    (batch, shard), attempts = kinds, None
    jobs: dict[str, Callable[[Any], object]]
    if isinstance(handler, EachRecord):
        jobs, attempts = {"record": lambda it: handler.handler(it[0], batch(it[1]))}, handler.max_attempts
        if on_give_up := handler.on_give_up:
            jobs["give_up"] = lambda it: on_give_up(*it)
    elif isinstance(handler, EachShard):
        jobs = {"shard": lambda it: handler.handler(shard(it))}
    else:
        jobs = {"batch": lambda it: handler(batch(it))}
    return partial(_native.consume, native_of(store), stream, next(iter(jobs)), attempts, for_rust(options)), jobs


C = TypeVar("C", _native.Lock, _native.Election)
T = TypeVar("T", bound=BaseTurn)


class Contender(Generic[C]):
    """A lock or an election."""

    def __init__(self, kind: type[C], store: Store, name: str, options: Mapping[str, Any]):
        _pump.follow_log_level()
        self.name = name
        self._native: Local[C] = Local(lambda: kind(native_of(store), name, dict(options)))
        self._entered: list[tuple[object, object, Any]] = []
        self._latest: WeakKeyDictionary[Any, _native.Turn] = WeakKeyDictionary()

    def _won(self, owner: object, turn: T) -> T:
        """Note a thread's or a task's latest turn."""
        self._latest[owner] = turn._native
        return turn

    def _release(self, owner: object) -> _native.Call:
        """If the caller's own turn is lost, it must hear so, and not end the turn that another has won since."""
        own = self._latest.pop(owner, None)
        return own.release() if own and own.is_lost() else self._native().release()

    def _enter(self, owner: object, turn: T) -> T:
        self._entered.append((_place_of_with(), owner, turn))
        return turn

    def _leave(self, owner: object) -> Any:
        """The turn of the `with` that ends. If an `ExitStack` hides that, the owner's latest, or else the oldest."""
        place, entries = _place_of_with(), self._entered.copy()
        own = [it for it in entries if it[0] == place] or [it for it in entries if it[1] == owner]
        entry = own[-1] if own else entries[0]
        self._entered.remove(entry)
        return entry[2]


def _place_of_with() -> object:
    """A generator's `with` can end in another task than it began in, but not in another frame."""
    frame = sys._getframe(3)
    return id(frame), frame.f_code
