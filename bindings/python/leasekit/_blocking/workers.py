"""The workers whose handlers run in threads."""

import json
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from threading import Event
from typing import Unpack

from .. import _native
from .._base import DUE_LIMIT, BaseScheduler, EachRecord, EachShard, Keys, for_rust, plan_consume
from .._calls import wait
from .._options import ConsumeOptions, RunOptions, ShareOptions, When
from .._store import Store, native_of
from .._values import Key, KeyInfo, Status, Tally, Why
from .holds import Batch, Hold, Run, Shard
from .threads import check_blocking, run_worker


def share(
    store: Store,
    handler: Callable[[Hold], object],
    *,
    keys: Iterable[str | Key] | Callable[[], Iterable[str | Key]] | None = None,
    stop: Event | None = None,
    **options: Unpack[ShareOptions],
) -> None:
    """Run `handler` in a thread for each key that this worker holds. Every worker on the store gets its share.

    `keys` is a list, or a function that is asked about every five seconds. Without it, the keys are the rows that
    exist. This returns when every key of a list is finished, or once `stop` is set and the keys are handed over.
    Ctrl-C and SIGTERM hand them over too, and then raise `KeyboardInterrupt` or `SystemExit`.
    """
    check_blocking("the handler", handler)
    jobs = {"hold": lambda it: handler(Hold(it))}
    if callable(keys):
        check_blocking("keys", keys)
        jobs["keys"] = lambda _: keys()
    run_worker(partial(_native.share, native_of(store), for_rust(options, keys=keys)), jobs, options, stop)


def consume(
    store: Store,
    handler: Callable[[Batch], object] | EachRecord[Batch, object] | EachShard[Shard, object],
    *,
    stream: Keys,
    stop: Event | None = None,
    **options: Unpack[ConsumeOptions],
) -> None:
    """Run `handler` in a thread on each batch of the shards that this worker holds. It stops as `share` does.

    `stream` is a Kinesis stream's name or ARN, the ARN of a DynamoDB table or stream, or a list of them. A batch is
    checkpointed when its handler returns, and tried again when that raises.
    """
    check_blocking("the handler", handler.handler if isinstance(handler, EachRecord | EachShard) else handler)
    run_worker(*plan_consume(store, handler, stream, options, (Batch, Shard)), options, stop)


def why(store: Store, key: str) -> Why:
    """Why a shared key has not run, and what to do. It watches the key for up to 1.2 lease durations."""
    return Why.read(wait(native_of(store).why(key)))


class Scheduler(BaseScheduler):
    """Keys that sleep until they are woken or due. A key never runs twice at once, and no wake is lost."""

    def wake(self, keys: Keys) -> None:
        """Make each key run soon. Wakes before a run merge, and one during a run causes one more."""
        wait(self._native().order(keys, None))

    def schedule(self, keys: Keys, **when: Unpack[When]) -> None:
        """Set or replace each key's one timer. Setting the same again changes nothing."""
        wait(self._native().order(keys, dict(when)))

    def unschedule(self, keys: Keys) -> int:
        """Drop each key's timer. Like the next four, it returns how many of the keys exist."""
        return int(wait(self._native().change("unschedule", keys)))

    def remove(self, keys: Keys) -> int:
        """Wait for each key's run to wind up, and delete the key. In its own handler, use `run.remove()`."""
        return int(wait(self._native().change("remove", keys)))

    def pause(self, keys: Keys) -> int:
        """Wait for each key's run to wind up, and keep its wakes and its timer until it is resumed."""
        return int(wait(self._native().change("pause", keys)))

    def resume(self, keys: Keys) -> int:
        """Let each key run now that is paused, given up or backing off."""
        return int(wait(self._native().change("resume", keys)))

    def rewind(self, key: str, cursor: str | None) -> int:
        """Wind the key's run up, replace its cursor, and wake it."""
        return int(wait(self._native().rewind(key, cursor)))

    def get(self, key: str) -> KeyInfo | None:
        """The key as it is now, if it exists."""
        return KeyInfo.read(wait(self._native().get(key)))

    def why(self, key: str) -> Why:
        """Why the key has not run, and what to do."""
        return Why.read(wait(self._native().why(key)))

    def status(self) -> Status:
        """Count the keys that are not asleep."""
        return Status.read(wait(self._native().status()))

    def run(
        self, handler: Callable[[Run], object], *, stop: Event | None = None, **options: Unpack[RunOptions]
    ) -> None:
        """Run `handler` in a thread for each key that is due. It stops as `share` does."""
        self._work(handler, None, stop, options)

    def run_due(
        self, handler: Callable[[Run], object], *, limit: timedelta = DUE_LIMIT, **options: Unpack[RunOptions]
    ) -> Tally:
        """The same as `run`, but it returns when nothing is due, and within `limit`."""
        return Tally(**json.loads(self._work(handler, limit, None, options)))

    def _work(
        self, handler: Callable[[Run], object], limit: timedelta | None, stop: Event | None, options: RunOptions
    ) -> str:
        check_blocking("the handler", handler)
        begin = partial(self._native().run, limit, for_rust(options))
        return str(run_worker(begin, {"hold": lambda it: handler(Run(it))}, options, stop))


def scheduler(store: Store, name: str) -> Scheduler:
    """The scheduler with this name. All processes that give the same store and name share its keys."""
    return Scheduler(store, name)
