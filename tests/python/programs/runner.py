"""The twin of the Rust example `runner`, with threads or asyncio: `KIND work URL PLACE`."""

import asyncio
import os
import sys
import time
from datetime import timedelta

import leasekit

kind, _, url, place = sys.argv[1:]
store = leasekit.open(f"dynamodb://{place}" if url == "dynamodb" else f"{url}?scope=leases&leasekit_schema={place}")
options = {"worker": kind, "concurrency": 40, "lease_duration": timedelta(seconds=3)}


def microseconds():
    return time.monotonic_ns() // 1000


def report(run, began):
    ended = microseconds()
    if not run.stopping:
        os.write(1, f"ran {run.key} {run.token} {began} {ended}\n".encode())


def handler(run):
    began = microseconds()
    time.sleep(0.002)
    if run.token % 7 == 0:
        run.checkpoint(str(began))
    report(run, began)


async def coroutine(run):
    began = microseconds()
    await asyncio.sleep(0.002)
    if run.token % 7 == 0:
        await run.checkpoint(str(began))
    report(run, began)


if kind == "threads":
    leasekit.scheduler(store, "sync").run(handler, **options)
else:
    asyncio.run(leasekit.aio.scheduler(store, "sync").run(coroutine, **options))
