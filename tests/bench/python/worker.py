"""Holds 5,000 keys, or prints the scheduler's runs a second as programs/scheduler.js does: `SIDE MEASURE URL`."""

import asyncio
import itertools
import os
import sys
import time

import leasekit

side, measure, url = sys.argv[1:]
store, numbers, times = leasekit.open(url), itertools.count(1), []


async def hold_key(hold):
    if next(numbers) == 5000:
        os.write(1, b"holding\n")
    await hold.wait()


def handler(_):
    times.append(time.perf_counter())


async def coroutine(run):
    handler(run)


if measure == "hold":
    asyncio.run(leasekit.aio.share(store, hold_key, keys=[f"key-{number}" for number in range(5000)]))
else:
    leasekit.scheduler(store, "bench").wake(f"key-{number}" for number in range(20_000))
    if side == "threads":
        leasekit.scheduler(store, "bench").run_due(handler, concurrency=20)
    else:
        asyncio.run(leasekit.aio.scheduler(store, "bench").run_due(coroutine, concurrency=20))
    print(len(times) / (times[-1] - times[0]))
