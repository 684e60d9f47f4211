"""Cancelling the block that runs under a turn, if that is lost."""

import asyncio
from typing import Any, Self

from .. import _native, _pump
from .._calls import sink_in_loop
from .._errors import LeaseLost


class Watch:
    """It works as `asyncio.timeout` does, and its block raises `LeaseLost`."""

    def __init__(self, turn: _native.Turn):
        self._call = turn.watch()
        self._task = asyncio.current_task()
        self._lost: LeaseLost | None = None

    def __enter__(self) -> Self:
        self._cancellations = self._task.cancelling() if self._task else 0
        _pump.start(self._call, sink_in_loop(self._call, self._hear))
        return self

    def _hear(self, _: str, value: Any) -> None:
        if self._task and isinstance(value, LeaseLost):
            self._lost = value
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        if task and self._lost and task.uncancel() <= self._cancellations and kind is asyncio.CancelledError:
            raise self._lost from None
