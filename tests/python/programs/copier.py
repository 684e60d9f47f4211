"""The twin of the Rust example `copier`, as careless, with any driver: `DRIVER copy URL SCHEMA KEYS`."""

import asyncio
import itertools
import sys
import time
from contextlib import suppress
from datetime import timedelta

import drivers
import leasekit
import psycopg

driver, _, url, schema, keys = sys.argv[1:]
store, begin = leasekit.open(f"{url}&scope=leases&leasekit_schema={schema}"), drivers.find(driver, url)
options = {"keys": keys.split(","), "worker": driver, "lease_duration": timedelta(seconds=3)}
numbers = itertools.count(1)


def pages(hold):
    first, last = map(int, hold.key.split("-"))
    start = int(hold.cursor or first)
    while start <= last:
        rows = 10
        with suppress(psycopg.Error), psycopg.connect(url, connect_timeout=2) as connection:
            (rows,) = connection.execute(f"TABLE {schema}.pace").fetchone()
        end = min(start + rows, last + 1)
        source = f"SELECT n, '{driver}' FROM {schema}.source WHERE n >= {start} AND n < {end}"
        yield f"INSERT INTO {schema}.copies {source}", str(end)
        start = end


def handler(hold):
    for insert, cursor in pages(hold):
        while True:
            if hold.stopping:
                return
            with suppress(Exception):
                with begin() as (transaction, run):
                    run(insert)
                    store.checkpoint_in(transaction, hold, cursor)
                    time.sleep(0.1)
                    if (number := next(numbers)) % 60 == 20:
                        with suppress(Exception):
                            run("SELECT 1 / 0")
                # It has missed the answer to its commit.
                if number % 60 != 50:
                    break
            time.sleep(0.02)
    hold.finish()


async def coroutine(hold):
    remaining = pages(hold)
    while page := await asyncio.to_thread(next, remaining, None):
        while True:
            if hold.stopping:
                return
            with suppress(Exception):
                async with begin() as (transaction, run):
                    await run(page[0])
                    await store.checkpoint_in(transaction, hold, page[1])
                    # A loss cancels the task. Only a handler that swallows this is sure to come to its commit.
                    with suppress(asyncio.CancelledError):
                        await asyncio.sleep(0.1)
                    if (number := next(numbers)) % 60 == 20:
                        with suppress(Exception):
                            await run("SELECT 1 / 0")
                if number % 60 != 50:
                    break
            await asyncio.sleep(0.02)
    await hold.finish()


if driver in drivers.BLOCKING:
    leasekit.share(store, handler, **options)
else:
    asyncio.run(leasekit.aio.share(store, coroutine, **options))
