import asyncio
import gc
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import leasekit
import pytest
from support import in_loop


@pytest.fixture(params=["memory", "postgres", "TEST_ETCD", "TEST_ZOOKEEPER"])
def backend(request):
    if request.param.startswith("TEST"):
        return leasekit.open(os.environ[request.param])
    found = request.getfixturevalue(request.param)
    return getattr(found, "store", found)


def test_a_lock_has_one_holder(backend):
    name = f"/{uuid.uuid4()}"
    with leasekit.lock(backend, name) as first:
        assert first.held and not first.wait(0)
        assert leasekit.lock(backend, name).try_acquire() is None
        with pytest.raises(TimeoutError):
            leasekit.lock(backend, name).acquire(timeout=0.2)
    assert not first.held and first.stopping
    with leasekit.lock(backend, name).acquire(timedelta(minutes=1)) as second:
        assert second.token > first.token


def test_a_turn_that_nobody_keeps_is_still_held(memory):
    mutex = leasekit.lock(memory, "a")
    mutex.acquire()
    gc.collect()
    assert mutex.held and leasekit.lock(memory, "a").try_acquire() is None
    mutex.release()
    assert not mutex.held


def test_threads_share_a_semaphore_and_each_releases_its_own_turn(memory):
    partner, together = leasekit.lock(memory, "partner", permits=3), threading.Barrier(3)

    def call(_):
        with partner as turn:
            together.wait()
            assert turn.held
        return turn.held

    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(call, range(9))) == [False] * 9


def test_an_election_shows_its_leader(backend):
    name = f"/{uuid.uuid4()}"
    anyone = leasekit.election(backend, name)
    changes = anyone.observe()
    assert next(changes) is None
    with leasekit.election(backend, name, value="web-1", services={"api": "here"}) as leadership:
        assert next(changes).services == {"api": "here"}
        leadership.proclaim("web-2")
        leadership.register("admin", "there")
        assert anyone.leader() == leasekit.Leader("web-2", leadership.token, {"api": "here", "admin": "there"})
    anyone.close()
    assert list(changes) == []


def test_once_runs_again_only_after_a_failure(url):
    store = leasekit.open(url)
    with pytest.raises(ZeroDivisionError):
        leasekit.once(store, "report", lambda _: 1 / 0, period="v1")
    assert leasekit.once(store, "report", lambda run: run.period, period="v1") == leasekit.OnceOutcome(
        "ran", "v1", "v1"
    )
    assert leasekit.once(store, "report", print, period="v1") == leasekit.OnceOutcome("done", "v1", None)


def test_ctrl_c_in_the_work_leaves_no_turn_behind(memory):
    def work(_):
        raise KeyboardInterrupt

    for call in [
        lambda: leasekit.once(memory, "a", work, cron="@daily"),
        lambda: leasekit.election(memory, "a").lead(work),
    ]:
        with pytest.raises(KeyboardInterrupt):
            call()
        leasekit.lock(memory, "a").acquire(0).release()


@in_loop
async def test_a_loss_cancels_the_block_and_is_raised(postgres):
    async def lose(_=None):
        postgres.delete_rows()
        await asyncio.Event().wait()

    options = {"renew_interval": timedelta(milliseconds=200)}
    with pytest.raises(leasekit.LeaseLost):
        async with leasekit.aio.lock(postgres.store, "a", **options):
            await lose()
    with pytest.raises(leasekit.LeaseLost):
        await leasekit.aio.once(postgres.store, "b", lose, period="v1", **options)
    assert asyncio.current_task().cancelling() == 0

    tokens = []

    async def work(leadership):
        tokens.append(leadership.token)
        if len(tokens) == 1:
            await lose()

    await leasekit.aio.election(postgres.store, "c", **options).lead(work)
    assert len(tokens) == 2


@in_loop
async def test_a_wait_that_is_cancelled_at_any_moment_keeps_no_turn(memory):
    mutex, errors = leasekit.aio.lock(memory, "a"), []
    for steps in range(60):
        waiter = asyncio.create_task(mutex.acquire())
        for _ in range(steps):
            await asyncio.sleep(0)
        waiter.cancel()
        try:
            await (await waiter).release()
        except asyncio.CancelledError as error:
            errors.append(error)
        async with await mutex.acquire(60) as turn:
            assert turn.held
    assert errors


@in_loop
async def test_a_release_happens_although_its_caller_is_cancelled(postgres):
    mutex, rival = leasekit.aio.lock(postgres.store, "a"), leasekit.aio.lock(postgres.store, "a")
    for release in [lambda turn: turn.release(), lambda _: mutex.release()] * 10:
        turn = await mutex.acquire()
        releasing = asyncio.create_task(release(turn))
        await asyncio.sleep(0)
        releasing.cancel()
        assert not turn.held
        await (await rival.acquire(60)).release()


def test_a_thread_whose_turn_was_lost_does_not_release_the_next(postgres):
    mutex = leasekit.lock(postgres.store, "a", renew_interval=timedelta(milliseconds=200))
    lost = mutex.acquire()
    postgres.delete_rows()
    lost.wait()
    with ThreadPoolExecutor(1) as other:
        later = other.submit(mutex.acquire).result()
        with pytest.raises(leasekit.LeaseLost):
            mutex.release()
        assert later.held
        other.submit(mutex.release).result()
    assert not later.held


def test_each_with_in_a_generator_releases_its_own_turn(memory):
    partner = leasekit.lock(memory, "a", permits=2)

    def turns():
        with partner as turn:
            yield turn

    first, second = turns(), turns()
    held = [next(first), next(second)]
    first.close()
    assert [turn.held for turn in held] == [False, True]
    with pytest.raises(leasekit.LeaseLost, match="call release on the turn itself"):
        partner.release()
    second.close()
