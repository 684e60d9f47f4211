"""Waiting for a call, in a thread or in a task. The waiter does the call's jobs itself."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from . import _native, _pump
from ._errors import Error, ForkError, JobFailed, fail

_CLEANUP_SECONDS = 3
"""How long a call gets to release what it has, once its caller is interrupted."""


def raise_outcome(error: BaseException, of_job: BaseException | None) -> NoReturn:
    """Raise a call's error, or the exception of the job that it stands for."""
    if isinstance(error, JobFailed):
        raise of_job or Error(*error.args)
    raise error from of_job


def wait(call: _native.Call, perform: Callable[[Any], object] | None = None) -> Any:
    """Block until the call has ended, and return its result."""
    messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    failure, is_wanted = None, True
    try:
        _pump.start(call, lambda *message: messages.put(message) if is_wanted else None)
        while True:
            kind, value = messages.get()
            if kind == "done":
                return value
            if kind == "error":
                raise_outcome(value, failure)
            if kind == "job" and perform:
                try:
                    value.succeed(perform(value.argument))
                except Exception as error:
                    fail(value, failure := error)
                except BaseException as error:
                    # A child that the work has forked exits through here, and leaves the call to its parent.
                    with suppress(Empty, ForkError):
                        fail(value, error)
                        messages.get(timeout=_CLEANUP_SECONDS)
                    raise
    except BaseException:
        with suppress(ForkError):
            call.cancel()
        # The traceback keeps this frame, and must not keep a turn that was won meanwhile.
        is_wanted, messages = False, SimpleQueue()
        raise


def sink_in_loop(call: _native.Call, sink: _pump.Sink) -> _pump.Sink:
    """Make `sink` run in the current event loop and context. The call ends if the loop is closed."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()

    def pass_on(kind: str, value: Any) -> None:
        try:
            loop.call_soon_threadsafe(sink, kind, value, context=context)
        except RuntimeError:
            call.cancel()

    return pass_on


async def outcome(call: _native.Call, perform: Callable[[Any], Awaitable[object]] | None = None) -> Any:
    """The same as `wait`, for a task."""
    messages: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
    failure, is_wanted = None, True
    try:
        _pump.start(call, sink_in_loop(call, lambda *message: messages.put_nowait(message) if is_wanted else None))
        while True:
            kind, value = await messages.get()
            if kind == "done":
                return value
            if kind == "error":
                raise_outcome(value, failure)
            if kind == "job" and perform:
                try:
                    value.succeed(await perform(value.argument))
                except Exception as error:
                    fail(value, failure := error)
                except asyncio.CancelledError as error:
                    fail(value, error)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(messages.get(), _CLEANUP_SECONDS)
                    raise
    except BaseException:
        call.cancel()
        is_wanted = False
        while not messages.empty():
            messages.get_nowait()
        raise
