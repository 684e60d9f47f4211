"""Handles that a forked child makes anew."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Local(Generic[T]):
    """A value that each process makes for itself. The first is made at once, so that a mistake shows there."""

    def __init__(self, make: Callable[[], T]):
        self._make = make
        self._by_process = {os.getpid(): make()}

    def __call__(self) -> T:
        if (process := os.getpid()) not in self._by_process:
            self._by_process.setdefault(process, self._make())
        return self._by_process[process]
