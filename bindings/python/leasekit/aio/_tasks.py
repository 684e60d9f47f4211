"""Running a worker whose jobs are tasks."""

import asyncio
import inspect
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from .. import _native, _pump
from .._calls import raise_outcome, sink_in_loop
from .._worker import Jobs, Worker, is_left_over, running

T = TypeVar("T")

_LINGER_SECONDS = 1
"""How long the tasks that were cancelled at a worker's end get to clean up."""


async def awaited(result: Awaitable[T]) -> T:
    """What a handler's coroutine returns."""
    if not inspect.isawaitable(result):
        raise TypeError("the handler returned no awaitable; make it an async def, or give it to leasekit itself")
    return await result


class _Tasks:
    def __init__(self, worker: Worker):
        self._worker = worker
        self._cancelled: set[int] = set()
        self.by_job: dict[int, asyncio.Task[None]] = {}

    def begin(self, job: _native.Job) -> None:
        task = self.by_job[job.number] = asyncio.create_task(self._do(job), name="leasekit-handler")
        task.add_done_callback(partial(self._ended, job))

    def cancel(self, number: int) -> None:
        if number in self.by_job and number not in self._cancelled:
            self._cancelled.add(number)
            self.by_job[number].cancel()

    async def _do(self, job: _native.Job) -> None:
        if is_left_over(job):
            return job.interrupt()
        result = self._worker.do(job)
        is_plain_list = job.kind == "keys" and not inspect.isawaitable(result)
        job.succeed(result if is_plain_list else await awaited(result))

    def _ended(self, job: _native.Job, task: asyncio.Task[None]) -> None:
        del self.by_job[job.number]
        if job.number in self._cancelled and task.cancelled():
            job.interrupt()
        elif task.cancelled() and self._worker.requests:
            # The event loop is shutting down, and cancels every task.
            self._worker.stop.hurry()
            job.interrupt()
        elif error := (asyncio.CancelledError() if task.cancelled() else task.exception()):
            self._worker.failed(job, error)
        self._cancelled.discard(job.number)


async def run_worker(
    begin: Callable[[_native.Stop], _native.Call], jobs: Jobs, options: Mapping[str, Any], stop: asyncio.Event | None
) -> Any:
    """Wait until the worker has stopped, and return its result. Cancelling this stops it."""
    if stop is not None and not inspect.iscoroutinefunction(getattr(stop, "wait", None)):
        raise TypeError("stop must be an asyncio.Event; waiting for any other would block the event loop")
    loop, worker = asyncio.get_running_loop(), Worker(begin, jobs, options)
    tasks, cancellation, worker.is_abandoned = _Tasks(worker), None, loop.is_closed
    last: asyncio.Future[tuple[str, Any]] = loop.create_future()
    takers: dict[str, Callable[[Any], None]] = {"job": tasks.begin, "cancel": tasks.cancel, "event": worker.tell}

    def take(kind: str, value: Any) -> None:
        last.set_result((kind, value)) if kind in _pump.LAST else takers[kind](value)

    async def obey(stop: asyncio.Event) -> None:
        try:
            await stop.wait()
        except RuntimeError as error:
            # The event belongs to another loop, so nothing could stop this worker.
            return worker.interrupt(error)
        worker.stop.leave()

    pass_on = sink_in_loop(worker.call, take)

    def sink(kind: str, value: Any) -> None:
        if kind in _pump.LAST:
            worker.ended.set()
        pass_on(kind, value)

    with worker:
        _pump.start(worker.call, sink)
        obeying = stop and loop.create_task(obey(stop))
        while not last.done():
            try:
                await asyncio.shield(last)
            except asyncio.CancelledError as error:
                cancellation = error
                worker.ask_to_stop()
        if obeying:
            obeying.cancel()
        for number in list(tasks.by_job):
            tasks.cancel(number)
        if tasks.by_job:
            await asyncio.wait(tasks.by_job.values(), timeout=_LINGER_SECONDS)

    if worker.signalled:
        _end_loop(worker)
    if raised := cancellation or worker.interruption:
        raise raised
    if worker.signalled:
        await loop.create_future()
    kind, value = last.result()
    return value if kind == "done" else raise_outcome(value, worker.first_error)


def _end_loop(worker: Worker) -> None:
    """Do what the signal would have done, once the last worker has stopped. The loop then cancels its tasks."""
    loop = asyncio.get_running_loop()
    if not worker.is_on_main_thread or not any(it.is_on_main_thread and it.signalled for it in running.copy()):
        if worker.signalled == signal.SIGINT and worker.is_on_main_thread:
            loop.call_soon(signal.default_int_handler, signal.SIGINT, None)
        else:
            loop.call_soon(sys.exit, 128 + (worker.signalled or 0))
