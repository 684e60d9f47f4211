import asyncio
import contextvars
import ctypes
import json
import logging
import pathlib
import pickle
import threading
from datetime import timedelta

import leasekit
import pytest
from support import SHORT, eventually, in_loop, until


def test_a_handler_that_fails_resumes_from_its_checkpoint(url, caplog):
    seen = []

    def handler(hold):
        seen.append((hold.cursor, hold.prepared, hold.token))
        if hold.cursor is None:
            hold.checkpoint("é\0")
            hold.prepare("next", b"\xff")
            raise ValueError("a bug \ud800")
        hold.finish()
        assert not hold.held

    leasekit.share(leasekit.open(url), handler, keys=["a"], retry_min=SHORT)
    assert [it[:2] for it in seen] == [(None, None), ("é\0", leasekit.Prepared("next", b"\xff"))]
    assert seen[0][2] < seen[1][2]
    assert [it.exc_info[0] for it in caplog.records if it.exc_info] == [ValueError]


def test_a_stop_winds_handlers_up_and_their_checkpoints_count(memory):
    stop, monitor, events, cursors = threading.Event(), leasekit.Monitor(), [], []

    def handler(hold):
        assert not hold.wait(0.01)
        assert (monitor.held_keys(), monitor.snapshot().held) == (["a"], 1)
        assert 'leasekit_leases_held{job="x"} 1' in monitor.prometheus({"job": "x"})
        assert monitor.holder_of("a").holder.startswith("web#")
        stop.set()
        assert hold.wait() and hold.stopping and hold.held and hold.wind_up_reason == "stopping"
        hold.checkpoint("last")

    options = {"stop_on_error": True, "monitor": monitor, "on_event": events.append, "worker": "web"}
    leasekit.share(memory, handler, keys=lambda: {"a"}, stop=stop, **options)
    leasekit.share(memory, lambda hold: cursors.append(hold.cursor) or hold.finish(), keys=["a"])
    assert cursors == ["last"]
    assert [it.key for it in events if it.kind == "acquired"] == ["a"]


def test_children_wait_and_the_context_is_passed_on(memory):
    order, variable = [], contextvars.ContextVar("request")
    variable.set("set")
    keys = (it for it in [leasekit.Key("child", parents=["parent"]), "parent"])
    leasekit.share(memory, lambda hold: order.append((hold.key, variable.get())) or hold.finish(), keys=keys)
    assert order == [("parent", "set"), ("child", "set")]


def test_errors_end_a_worker_only_when_it_is_told_so(memory):
    error = KeyError("mine")

    def handler(_):
        raise error

    with pytest.raises(KeyError) as raised:
        leasekit.share(memory, handler, keys=["a"], stop_on_error=True, retry_min=SHORT)
    assert raised.value is error
    with pytest.raises(leasekit.GaveUp) as raised:
        leasekit.share(memory, handler, keys=["b"], max_attempts=2, retry_min=SHORT)
    assert pickle.loads(pickle.dumps(raised.value)).keys == ["b"]
    assert raised.value.__cause__ is None


def test_a_handler_that_keeps_the_gil_for_three_leases_loses_nothing(postgres):
    def handler(hold):
        ctypes.PyDLL(None).sleep(6)
        assert hold.held
        hold.finish()

    leasekit.share(postgres.store, handler, keys=["a"], lease_duration=timedelta(seconds=2), stop_on_error=True)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"lease_duration": 10}, TypeError, "lease_duration must be a timedelta"),
        ({"lease_duration": timedelta(0)}, ValueError, "lease duration"),
        ({"leaseDurationMs": 10}, TypeError, "unexpected keyword argument 'leaseDurationMs'"),
        ({"keys": "abc"}, TypeError, "keys must be a list of str"),
        ({"keys": [1]}, TypeError, "a key must be a str"),
        ({"keys": [""]}, leasekit.InvalidSetting, "empty"),
        ({"max_leases": -1}, TypeError, "max_leases must be a whole number"),
        ({"monitor": True}, TypeError, "leasekit.Monitor"),
    ],
)
def test_a_wrong_option_is_named(memory, options, error, words):
    with pytest.raises(error, match=words):
        leasekit.share(memory, print, **options)


def test_a_wrong_url_is_refused_without_its_password():
    for url in ["mysql://app:hunter2@db", "postgres://app:hunter2@db:x/a", "etcd://app:hunter2@db"]:
        with pytest.raises(leasekit.InvalidSetting) as raised:
            leasekit.open(url)
        assert "hunter2" not in str(raised.value)
    with pytest.raises(TypeError, match=r"leasekit\.open"):
        leasekit.share("memory:", print)


def test_a_handler_whose_body_has_not_run_is_no_success(memory):
    async def coroutine(_):
        pass

    def generator(_):
        yield

    with pytest.raises(TypeError, match=r"leasekit\.aio"):
        leasekit.share(memory, coroutine, keys=["a"])
    for handler in [lambda hold: coroutine(hold), generator]:
        keys = leasekit.scheduler(leasekit.open("memory:"), "sync")
        keys.wake("a")
        assert keys.run_due(handler).completed == 0


def test_the_log_follows_the_logger(memory, caplog):
    with caplog.at_level(logging.INFO, "leasekit"):
        leasekit.share(memory, lambda hold: hold.finish(), keys=["100%s"])
    assert any("100%s" in it.getMessage() and it.levelno == logging.INFO for it in caplog.records)


def test_a_thread_hears_of_a_lost_hold(postgres):
    reasons, stop = [], threading.Event()

    def handler(hold):
        postgres.delete_rows()
        try:
            hold.checkpoint("1")
        except leasekit.LeaseLost as lost:
            reasons.append((lost.reason, hold.held, hold.wait(0)))
            stop.set()
            raise

    leasekit.share(postgres.store, handler, keys=["a"], stop=stop, stop_on_error=True)
    assert reasons == [("deleted", False, True)]


@in_loop
async def test_a_lost_hold_cancels_its_task(postgres):
    cancelled, stop = [], asyncio.Event()

    async def handler(hold):
        postgres.delete_rows()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.append(hold.held)
            stop.set()
            raise

    await leasekit.aio.share(postgres.store, handler, keys=["a"], stop=stop, heartbeats=False, stop_on_error=True)
    assert cancelled == [False]


@in_loop
async def test_a_finished_handler_is_not_cancelled(memory):
    cleaned = []

    async def handler(hold):
        await hold.finish()
        await asyncio.sleep(1.2)
        cleaned.append(hold.key)

    await leasekit.aio.share(memory, handler, keys=["a"], stop_on_error=True)
    assert cleaned == ["a"]


@in_loop
async def test_cancelling_a_worker_hands_its_keys_over(url):
    store, monitor, listed, cursors = leasekit.open(url), leasekit.Monitor(), ["a"], {}

    async def keys():
        return listed

    async def handler(hold):
        await hold.wait()
        await hold.checkpoint(f"{hold.key} stopped")

    async def finish(hold):
        cursors[hold.key] = hold.cursor
        await hold.finish()

    worker = asyncio.create_task(leasekit.aio.share(store, handler, keys=keys, monitor=monitor, stop_on_error=True))
    await eventually(monitor.held_keys)
    listed.append("b")
    monitor.refresh_keys()
    await eventually(lambda: len(monitor.held_keys()) == 2)
    worker.cancel()
    with pytest.raises(asyncio.CancelledError):
        await worker
    await leasekit.aio.share(store, finish, keys=listed)
    assert cursors == {"a": "a stopped", "b": "b stopped"}


def test_a_thread_that_ignores_a_stop_does_not_keep_its_worker(memory):
    stop, gate, holds = threading.Event(), threading.Event(), []

    def handler(hold):
        holds.append(hold)
        stop.set()
        gate.wait()

    leasekit.share(memory, handler, keys=["a"], stop=stop, wind_up_timeout=timedelta(milliseconds=200))
    assert not holds[0].held
    gate.set()
    until(lambda: not any(it.name == "leasekit-handler" for it in threading.enumerate()))


def test_buckets_are_those_of_the_other_languages():
    stored = pathlib.Path(__file__).parent.parent / "fixtures/formats/steering/buckets.json"
    for count, text, key in json.loads(stored.read_text()):
        assert leasekit.Buckets(count).key_of(text) == key


def test_a_silent_handler_times_out_and_why_says_so(memory):
    stop, reasons = threading.Event(), []

    def handler(hold):
        hold.alive()
        hold.wait()
        reasons.append(hold.wind_up_reason)
        stop.set()

    leasekit.share(memory, handler, keys=["a"], stop=stop, progress_timeout=SHORT, retry_min=timedelta(hours=1))
    why = leasekit.why(memory, "a")
    assert (reasons, why.reason, why.failures, why.retry_at.tzinfo is not None) == (["timedOut"], "retrying", 1, True)
    assert leasekit.scheduler(memory, "sync").why("a").reason == "missing"


def test_a_stop_that_could_never_work_is_refused(memory):
    def share(stop):
        return leasekit.aio.share(memory, lambda hold: hold.wait(), keys=["a"], stop=stop)

    with pytest.raises(TypeError, match=r"asyncio\.Event"):
        asyncio.run(share(threading.Event()))
    of_another_loop = asyncio.Event()
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(of_another_loop.wait(), 0.01))
    with pytest.raises(RuntimeError, match="different event loop"):
        asyncio.run(share(of_another_loop))
