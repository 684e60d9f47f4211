import asyncio
import inspect
import threading
from contextlib import AbstractAsyncContextManager, suppress
from datetime import UTC, datetime, timedelta

import leasekit
import psycopg
import pytest
from programs import drivers
from support import SHORT


@pytest.fixture(params=[*drivers.BLOCKING, *drivers.ASYNC])
def transact(request, postgres):
    """Runs steps in a transaction: SQL, or a function of the transaction."""
    begin = drivers.find(request.param, postgres.base)

    async def in_async(context, steps):
        async with context as (transaction, run):
            for step in steps:
                result = run(step) if isinstance(step, str) else step(transaction)
                if inspect.isawaitable(result):
                    await result

    def run_steps(*steps, is_open=True):
        context = begin(is_open=is_open)
        if isinstance(context, AbstractAsyncContextManager):
            return asyncio.run(in_async(context, steps))
        with context as (transaction, run):
            for step in steps:
                run(step) if isinstance(step, str) else step(transaction)

    return run_steps


def insert(postgres, n):
    return f"INSERT INTO {postgres.schema}.effects VALUES ({n})"


def test_careless_handlers_have_each_effect_once(postgres, transact):
    store, mishaps = postgres.store, {2: "skips a rollback", 4: "repeats a commit", 5: "has a wrong cursor"}

    def handler(hold):
        for page in range(int(hold.cursor or 0) + 1, 7):
            mishap = mishaps.pop(page, None)
            cursor = page if mishap == "has a wrong cursor" else str(page)
            steps = [insert(postgres, page), lambda it, cursor=cursor: store.checkpoint_in(it, hold, cursor)]
            for _ in range(2 if mishap == "repeats a commit" else 1):
                with suppress(Exception):
                    transact(*steps, *(["SELECT 1 / 0"] if mishap == "skips a rollback" else []))
        hold.finish()

    leasekit.share(store, handler, keys=["a"], retry_min=SHORT, retry_max=SHORT)
    assert (postgres.effects(), mishaps) == ([1, 2, 3, 4, 5, 6], {})


def test_a_fence_needs_a_transaction_and_its_turn(postgres, transact):
    turn = leasekit.lock(postgres.store, "report").acquire()

    def fence(transaction):
        return postgres.store.checkpoint_in(transaction, turn)

    transact(insert(postgres, 1), fence)
    with pytest.raises(leasekit.CheckpointRefused, match="transaction"):
        transact(fence, is_open=False)
    with pytest.raises(Exception, match="cannot commit") as at_commit:
        transact(insert(postgres, 2), fence, lambda _: turn.release())
    assert leasekit.is_lease_lost(at_commit.value)
    with pytest.raises(leasekit.LeaseLost) as stale:
        transact(insert(postgres, 3), fence)
    assert (stale.value.reason, stale.value.__cause__ is not None, postgres.effects()) == ("taken", True, [1])


def test_wakes_and_timers_count_if_they_commit(postgres, transact):
    keys, ran, past = leasekit.scheduler(postgres.store, "sync"), [], datetime(2020, 1, 1, tzinfo=UTC)
    transact(lambda it: keys.wake_in(it, "a:b %s $1"), lambda it: keys.schedule_in(it, ["timed"], at=past))
    with pytest.raises(Exception, match="division by zero") as raised:
        transact(lambda it: keys.wake_in(it, "rolled back"), "SELECT 1 / 0")
    assert not leasekit.is_lease_lost(raised.value)
    keys.run_due(lambda run: ran.append(run.key) or transact(lambda it: postgres.store.checkpoint_in(it, run, "1")))
    assert (sorted(ran), keys.get("timed").cursor) == (["a:b %s $1", "timed"], "1")


def test_an_awkward_schema_stays_text(postgres, transact):
    store = leasekit.open(f"{postgres.base}?leasekit_schema={postgres.schema}%25s:a%241)")
    with leasekit.lock(store, "a") as turn:
        transact(insert(postgres, 1), lambda it: store.checkpoint_in(it, turn))
    assert postgres.effects() == [1]


@pytest.mark.parametrize("cursor", [1, None])
def test_a_refusal_that_is_swallowed_lets_nothing_commit(postgres, cursor):
    stop = threading.Event()

    def handler(hold):
        with psycopg.connect(postgres.base) as connection:
            connection.execute(insert(postgres, 1))
            with pytest.raises(leasekit.CheckpointRefused, match="must be a str"):
                postgres.store.checkpoint_in(connection, hold, cursor)
        with pytest.raises(TypeError, match=r"django\.db\.connection"):
            postgres.store.checkpoint_in(None, hold, "1")
        stop.set()

    leasekit.share(postgres.store, handler, keys=["a"], stop=stop)
    assert postgres.effects() == []


@pytest.mark.parametrize("key", ["", None])
def test_a_wake_that_is_refused_lets_nothing_commit(postgres, key):
    keys = leasekit.scheduler(postgres.store, "sync")
    with psycopg.connect(postgres.base) as connection:
        connection.execute(insert(postgres, 1))
        with pytest.raises(leasekit.CheckpointRefused):
            keys.wake_in(connection, ["a", key])
    assert postgres.effects() == []


@pytest.mark.parametrize(
    "factories", [{"row_factory": psycopg.rows.class_row(timedelta)}, {"cursor_factory": psycopg.RawCursor}]
)
def test_the_factories_of_a_connection_do_not_matter(postgres, factories):
    store = leasekit.open(postgres.url.replace("postgres:", "postgresql+psycopg:"))
    with leasekit.lock(store, "a") as turn, psycopg.connect(postgres.base, **factories) as connection:
        connection.execute(insert(postgres, 1))
        store.checkpoint_in(connection, turn)
    assert postgres.effects() == [1]
