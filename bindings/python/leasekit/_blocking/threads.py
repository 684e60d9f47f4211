"""Running a worker whose jobs are threads."""

import contextvars
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from .. import _native, _pump
from .._calls import raise_outcome
from .._errors import ForkError
from .._worker import Jobs, Worker, check_has_run, is_left_over

_LOOK_EVERY_SECONDS = 0.05
_IDLE_SECONDS = 60


class _Threads:
    """A thread for each job. They are used again, because Django and others keep a connection in each."""

    def __init__(self, worker: Worker):
        self._worker = worker
        self._context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[_native.Job | None]] = []
        self._is_closed = False

    def begin(self, job: _native.Job) -> None:
        with self._lock:
            if self._idle:
                return self._idle.pop().put(job)
        try:
            threading.Thread(target=self._serve, args=[job], name="leasekit-handler", daemon=True).start()
        except RuntimeError as error:
            self._worker.failed(job, error)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().put(None)

    def _serve(self, job: _native.Job | None) -> None:
        inbox: SimpleQueue[_native.Job | None] = SimpleQueue()
        while job:
            try:
                if is_left_over(job):
                    return job.interrupt()
                result = self._context.copy().run(self._worker.do, job)
                if job.kind != "keys":
                    check_has_run(result)
                job.succeed(result)
            except SystemExit as exit:
                # A child that the handler has forked has no worker to stop.
                with suppress(ForkError):
                    if not self._worker.interruption:
                        self._worker.interrupt(exit)
                    self._worker.failed(job, exit)
                return
            except BaseException as error:
                # The thread ends, and with it whatever broken connection it has kept.
                return self._worker.failed(job, error)
            job = self._next(inbox)

    def _next(self, inbox: SimpleQueue[_native.Job | None]) -> _native.Job | None:
        with self._lock:
            if self._is_closed:
                return None
            self._idle.append(inbox)
        try:
            return inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with self._lock:
                if not inbox.empty():
                    return inbox.get()
                self._idle.remove(inbox)
                return None


def check_blocking(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be a function")
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{name} is a coroutine function; give it to leasekit.aio")


def _has_main_been_interrupted() -> bool:
    """Python would otherwise wait for ever, after Ctrl-C, for a worker in another thread."""
    return isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not threading.main_thread().is_alive()


def run_worker(
    begin: Callable[[_native.Stop], _native.Call], jobs: Jobs, options: Mapping[str, Any], stop: threading.Event | None
) -> Any:
    """Block until the worker has stopped, and return its result."""
    messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    worker = Worker(begin, jobs, options)
    threads, last = _Threads(worker), list[tuple[str, Any]]()

    def sink(kind: str, value: Any) -> None:
        if kind == "job":
            return threads.begin(value)
        if kind in _pump.LAST:
            last.append((kind, value))
            threads.close()
            worker.ended.set()
        messages.put((kind, value))

    with worker:
        _pump.start(worker.call, sink)
        while not (last and messages.empty()):
            try:
                if not worker.requests and ((stop and stop.is_set()) or _has_main_been_interrupted()):
                    worker.ask_to_stop()
                kind, value = messages.get(timeout=_LOOK_EVERY_SECONDS)
                if kind == "event":
                    worker.tell(value)
            except Empty:
                pass
            except BaseException as error:
                # The application's own handler of a signal has raised it.
                worker.interrupt(error)

    if worker.interruption:
        raise worker.interruption
    if worker.signalled == signal.SIGINT and worker.is_on_main_thread:
        raise KeyboardInterrupt
    if worker.signalled:
        raise SystemExit(128 + worker.signalled)
    kind, value = last[0]
    return value if kind == "done" else raise_outcome(value, worker.first_error)
