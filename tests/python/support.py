import asyncio
import functools
import time
from datetime import timedelta

SHORT = timedelta(milliseconds=10)


def until(probe, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


async def eventually(probe):
    return await asyncio.to_thread(until, probe)


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run
