"""The workers whose handlers run as tasks."""

import json
from asyncio import Event
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from functools import partial
from typing import Any, Unpack

from .. import _native
from .._base import DUE_LIMIT, BaseScheduler, EachRecord, EachShard, Keys, for_rust, plan_consume
from .._calls import outcome
from .._options import ConsumeOptions, RunOptions, ShareOptions, When
from .._store import Store, native_of
from .._values import Key, KeyInfo, Status, Tally, Why
from ._holds import Batch, Hold, Run, Shard
from ._tasks import run_worker

_Listed = Iterable[str | Key]


async def share(
    store: Store,
    handler: Callable[[Hold], Awaitable[object]],
    *,
    keys: _Listed | Callable[[], _Listed | Awaitable[_Listed]] | None = None,
    stop: Event | None = None,
    **options: Unpack[ShareOptions],
) -> None:
    """Run `handler` as a task for each key that this worker holds. Every worker on the store gets its share.

    `keys` is a list, or a function that is asked about every five seconds. Without it, the keys are the rows that
    exist. This returns when every key of a list is finished, or once `stop` is set and the keys are handed over.
    Cancelling this hands them over too, and so do Ctrl-C and SIGTERM.
    """
    jobs: dict[str, Callable[[Any], object]] = {"hold": lambda it: handler(Hold(it))}
    if callable(keys):
        jobs["keys"] = lambda _: keys()
    await run_worker(partial(_native.share, native_of(store), for_rust(options, keys=keys)), jobs, options, stop)


async def consume(
    store: Store,
    handler: Callable[[Batch], Awaitable[object]]
    | EachRecord[Batch, Awaitable[object]]
    | EachShard[Shard, Awaitable[object]],
    *,
    stream: Keys,
    stop: Event | None = None,
    **options: Unpack[ConsumeOptions],
) -> None:
    """Run `handler` as a task on each batch of the shards that this worker holds. It stops as `share` does.

    `stream` is a Kinesis stream's name or ARN, the ARN of a DynamoDB table or stream, or a list of them. A batch is
    checkpointed when its handler returns, and tried again when that raises.
    """
    await run_worker(*plan_consume(store, handler, stream, options, (Batch, Shard)), options, stop)


async def why(store: Store, key: str) -> Why:
    """Why a shared key has not run, and what to do. It watches the key for up to 1.2 lease durations."""
    return Why.read(await outcome(native_of(store).why(key)))


class Scheduler(BaseScheduler):
    """Keys that sleep until they are woken or due. A key never runs twice at once, and no wake is lost."""

    async def wake(self, keys: Keys) -> None:
        """Make each key run soon. Wakes before a run merge, and one during a run causes one more."""
        await outcome(self._native().order(keys, None))

    async def schedule(self, keys: Keys, **when: Unpack[When]) -> None:
        """Set or replace each key's one timer. Setting the same again changes nothing."""
        await outcome(self._native().order(keys, dict(when)))

    async def unschedule(self, keys: Keys) -> int:
        """Drop each key's timer. Like the next four, it returns how many of the keys exist."""
        return int(await outcome(self._native().change("unschedule", keys)))

    async def remove(self, keys: Keys) -> int:
        """Wait for each key's run to wind up, and delete the key. In its own handler, use `run.remove()`."""
        return int(await outcome(self._native().change("remove", keys)))

    async def pause(self, keys: Keys) -> int:
        """Wait for each key's run to wind up, and keep its wakes and its timer until it is resumed."""
        return int(await outcome(self._native().change("pause", keys)))

    async def resume(self, keys: Keys) -> int:
        """Let each key run now that is paused, given up or backing off."""
        return int(await outcome(self._native().change("resume", keys)))

    async def rewind(self, key: str, cursor: str | None) -> int:
        """Wind the key's run up, replace its cursor, and wake it."""
        return int(await outcome(self._native().rewind(key, cursor)))

    async def get(self, key: str) -> KeyInfo | None:
        """The key as it is now, if it exists."""
        return KeyInfo.read(await outcome(self._native().get(key)))

    async def why(self, key: str) -> Why:
        """Why the key has not run, and what to do."""
        return Why.read(await outcome(self._native().why(key)))

    async def status(self) -> Status:
        """Count the keys that are not asleep."""
        return Status.read(await outcome(self._native().status()))

    async def run(
        self, handler: Callable[[Run], Awaitable[object]], *, stop: Event | None = None, **options: Unpack[RunOptions]
    ) -> None:
        """Run `handler` as a task for each key that is due. It stops as `share` does."""
        await self._work(handler, None, stop, options)

    async def run_due(
        self,
        handler: Callable[[Run], Awaitable[object]],
        *,
        limit: timedelta = DUE_LIMIT,
        **options: Unpack[RunOptions],
    ) -> Tally:
        """The same as `run`, but it returns when nothing is due, and within `limit`."""
        return Tally(**json.loads(await self._work(handler, limit, None, options)))

    async def _work(
        self,
        handler: Callable[[Run], Awaitable[object]],
        limit: timedelta | None,
        stop: Event | None,
        options: RunOptions,
    ) -> str:
        begin = partial(self._native().run, limit, for_rust(options))
        return str(await run_worker(begin, {"hold": lambda it: handler(Run(it))}, options, stop))


def scheduler(store: Store, name: str) -> Scheduler:
    """The scheduler with this name. All processes that give the same store and name share its keys."""
    return Scheduler(store, name)
