"""What a worker has whether its jobs are threads or tasks: its failures, and being stopped by a signal or an exit."""

import atexit
import inspect
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, Self

from . import _native, _pump
from ._errors import fail, is_lease_lost
from ._values import Event

Jobs = Mapping[str, Callable[[Any], Any]]
"""What does each kind of job."""

_EXIT_SECONDS = 2
_DEFAULTS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}

running: set["Worker"] = set()


class Worker:
    """One call of `share`, of `consume` or of a scheduler's `run`. It hears of signals while it is entered."""

    def __init__(self, begin: Callable[[_native.Stop], _native.Call], jobs: Jobs, options: Mapping[str, Any]):
        _pump.follow_log_level()
        self._jobs = jobs
        self.stop = _native.Stop()
        self.call = begin(self.stop)
        self.on_event: Callable[[Event], object] | None = options.get("on_event")
        self.stops_on_error = bool(options.get("stop_on_error"))
        self.first_error: BaseException | None = None
        self.interruption: BaseException | None = None
        """What has stopped it from within Python, and is raised once it has stopped."""
        self._error_of_shard: dict[str, BaseException] = {}
        self.requests = 0
        self.signalled: int | None = None
        self.is_on_main_thread = threading.current_thread() is threading.main_thread()
        self.ended = threading.Event()
        self.is_abandoned: Callable[[], bool] = lambda: False
        """Whether nothing will ever wait for it again, as when its event loop is closed."""

    def __enter__(self) -> Self:
        running.add(self)
        for number, default in _DEFAULTS.items():
            if self.is_on_main_thread and signal.getsignal(number) is default:
                signal.signal(number, _on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        running.discard(self)
        self.call.cancel()
        if self.is_on_main_thread and not any(it.is_on_main_thread for it in running.copy()):
            _restore_signals()

    def ask_to_stop(self) -> None:
        """The first request hands the keys over, the second hurries, and the third waits for nothing."""
        self.requests += 1
        [self.stop.leave, self.stop.hurry, self.call.cancel][min(self.requests, 3) - 1]()

    def interrupt(self, cause: BaseException) -> None:
        self.interruption = self.interruption or cause
        self.ask_to_stop()

    def do(self, job: _native.Job) -> Any:
        """Call the application."""
        if job.kind == "give_up":
            record, key = job.argument
            return self._jobs[job.kind]((record, self._error_of_shard.pop(key, None) or RuntimeError("it was not run")))
        return self._jobs[job.kind](job.argument)

    def failed(self, job: _native.Job, error: BaseException) -> None:
        if job.kind == "record" and "give_up" in self._jobs:
            self._error_of_shard[job.argument[1].hold().key()] = error
        if job.kind != "keys" and self.stops_on_error and not is_lease_lost(error):
            self.first_error = self.first_error or error
        fail(job, error)
        if not (is_lease_lost(error) or isinstance(error, SystemExit)):
            # The worker's own warning says what follows, but cannot have the traceback.
            hold = _hold_of(job)
            whose = f"the handler of {hold.key()!r}" if hold else "a function of the worker's"
            _pump.logger.warning("%s has raised this", whose, exc_info=error)

    def tell(self, message: tuple[str, str, str]) -> None:
        try:
            if self.on_event:
                self.on_event(Event.read(*message))
        except Exception:
            _pump.logger.exception("on_event has failed")


def _hold_of(job: _native.Job) -> _native.Hold | None:
    lease = job.argument[1] if job.kind == "record" else job.argument
    hold: _native.Hold | None = lease if job.kind == "hold" else None
    return lease.hold() if job.kind in ("batch", "shard", "record") else hold


def is_left_over(job: _native.Job) -> bool:
    """Whether a job's hold has ended on its way here."""
    hold = _hold_of(job)
    return hold is not None and not hold.is_held()


def check_has_run(result: object) -> None:
    """Refuse the result of a function whose body has not run, since that would count as a success."""
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError("the handler returned an awaitable; give a coroutine function to leasekit.aio")
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("the handler is a generator, so its body has not run; take its yield out")


def _on_signal(number: int, _: FrameType | None) -> None:
    workers = [it for it in running.copy() if not it.is_abandoned()]
    # Other code has put this handler back, or a worker never came to its end.
    if not any(it.is_on_main_thread for it in workers):
        _restore_signals()
        return signal.raise_signal(number)
    for worker in workers:
        worker.signalled = worker.signalled or number
        worker.ask_to_stop()


def _restore_signals() -> None:
    for number, default in _DEFAULTS.items():
        if signal.getsignal(number) is _on_signal:
            signal.signal(number, default)


def _leave_to_parent() -> None:
    running.clear()
    with suppress(ValueError):
        _restore_signals()


@atexit.register
def _hurry_all() -> None:
    """Workers in daemon threads get a moment to release their keys. This runs before the pump's own."""
    deadline, workers = time.monotonic() + _EXIT_SECONDS, running.copy()
    for worker in workers:
        worker.stop.hurry()
    for worker in workers:
        worker.ended.wait(max(0, deadline - time.monotonic()))


os.register_at_fork(after_in_child=_leave_to_parent)
