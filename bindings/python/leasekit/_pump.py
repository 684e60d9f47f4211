"""The one thread that fetches Rust's messages and hands them out, and what a fork or an exit does to it.

Every wait is one of Python's own, so that Ctrl-C works, and no thread is inside Rust when the interpreter ends.
"""

import atexit
import itertools
import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import Closed

logger = logging.getLogger("leasekit")

Sink = Callable[[str, Any], None]
"""It gets each message of a call, on the pump's thread, and must not block."""

LAST = ("done", "error")
_LEVELS = {"INFO": logging.INFO, "WARN": logging.WARNING}

_numbers = itertools.count(1)
_sinks: dict[int, Sink] = {}
_starting = threading.Lock()
_thread: threading.Thread | None = None
_is_exiting = False
has_sqlite = False
has_inherited_sqlite = False
"""Whether this process was forked from one that may have had a SQLite file open."""


def start(call: _native.Call, sink: Sink) -> None:
    """Start a call, whose messages go to `sink`."""
    global _thread
    if _is_exiting and threading.current_thread().daemon:
        # Any other exception would print a traceback while the interpreter takes its streams apart.
        raise SystemExit
    if _is_exiting:
        raise Closed("the interpreter is exiting; register what uses leasekit with atexit after you import it")
    if _thread is None:
        with _starting:
            if _thread is None:
                thread = threading.Thread(target=_pump, args=[_native.start_runtime()], name="leasekit", daemon=True)
                thread.start()
                _thread = thread
    if threading.current_thread() is _thread:
        raise RuntimeError("leasekit cannot be called from a handler of its own log")
    number = next(_numbers)
    _sinks[number] = sink
    call.start(number)


def follow_log_level() -> None:
    _native.log_info(logger.isEnabledFor(logging.INFO))


def _pump(bell: int) -> None:
    while os.read(bell, 4096):
        _hand_out()


def _hand_out() -> None:
    for number, kind, value in _native.take_messages():
        try:
            if kind == "log":
                logger.log(_LEVELS.get(value[0], logging.ERROR), "%s", value[1])
            elif sink := (_sinks.pop(number, None) if kind in LAST else _sinks.get(number)):
                sink(kind, value)
        except Exception:
            logger.exception("a message of the kind %r could not be handed out", kind)


def _start_afresh() -> None:
    global _sinks, _starting, _thread, has_inherited_sqlite
    _native.forget_runtime()
    has_inherited_sqlite |= has_sqlite and _thread is not None
    _sinks, _starting, _thread = {}, threading.Lock(), None


@atexit.register
def _stop() -> None:
    global _is_exiting
    _is_exiting = True
    _native.pause_runtime(True)


os.register_at_fork(
    before=lambda: _native.pause_runtime(False), after_in_parent=_native.resume_runtime, after_in_child=_start_afresh
)
