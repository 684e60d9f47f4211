import asyncio
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import leasekit
import pytest
from support import in_loop

LATER = datetime(2999, 1, 1, tzinfo=UTC)


def test_keys_run_fail_and_sleep(url):
    keys = leasekit.scheduler(leasekit.open(url), "sync")
    keys.wake(["plain", "limited", "again", "gone", "plain"])
    keys.schedule("timed", at=LATER)

    def handler(run):
        assert run.attempt == 1 and run.scheduled_for.tzinfo
        run.checkpoint("page-1")
        if run.key == "limited":
            raise OSError("429") from leasekit.RetryAfter(timedelta(hours=2))
        if run.key == "again":
            run.run_again_at(LATER)
        if run.key == "gone":
            run.remove()

    assert keys.run_due(handler) == leasekit.Tally(completed=3, failed=1, interrupted=0)
    assert (keys.get("plain").cursor, keys.get("plain").last_run.outcome) == ("page-1", "completed")
    assert [keys.get(key).next_at for key in ("timed", "again")] == [LATER, LATER]
    assert keys.get("gone") is None
    assert keys.get("limited").next_at > datetime.now(UTC) + timedelta(hours=1)
    assert keys.get("limited").last_run.error.startswith("OSError")
    assert keys.status().retrying.keys == ["limited"]
    assert (keys.pause({"timed", "none"}), keys.get("timed").state) == (1, "paused")
    assert [keys.resume("timed"), keys.unschedule("timed"), keys.rewind("plain", None), keys.remove("again")] == [1] * 4


def test_threads_are_used_again_unless_their_handler_has_failed(memory):
    keys, threads = leasekit.scheduler(memory, "sync"), {}

    def handler(run):
        threads[run.key] = threading.current_thread()
        if run.key == "0":
            raise ConnectionError

    keys.wake(map(str, range(200)))
    keys.run_due(handler, concurrency=1, retry_min=timedelta(hours=1))
    assert len(threads) == 200 and len(set(threads.values())) < 100
    assert list(threads.values())[list(threads).index("0") + 1 :].count(threads["0"]) == 0


def test_a_wrong_timer_is_refused(memory):
    keys = leasekit.scheduler(memory, "sync")
    for when, words in [
        ({"at": datetime(2999, 1, 1)}, "with a time zone"),
        ({"every": 60}, "timedelta"),
        ({}, "give one of"),
        ({"cron": "0 9 * * *", "time_zone": "Mars/Olympus"}, "Mars/Olympus"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            keys.schedule("a", **when)
    assert keys.get("a") is None
    after = datetime(2027, 3, 27, 12, tzinfo=UTC)
    times = leasekit.next_times(cron="30 2 * * *", time_zone=ZoneInfo("Europe/Berlin"), after=after, count=1)
    assert times == [datetime(2027, 3, 28, 1, tzinfo=UTC)]


@in_loop
async def test_a_wake_during_a_run_causes_one_more(url):
    keys, stop, runs = leasekit.aio.scheduler(leasekit.open(url), "sync"), asyncio.Event(), []

    async def handler(run):
        runs.append(run.cursor)
        if run.cursor is None:
            await asyncio.gather(keys.wake("a"), keys.wake("a"), run.checkpoint("1"))
        else:
            stop.set()

    await keys.wake("a")
    await keys.run(handler, stop=stop, stop_on_error=True)
    assert (runs, (await keys.get("a")).state) == ([None, "1"], "asleep")


@in_loop
async def test_a_task_that_someone_cancels_has_not_completed_its_run(memory):
    keys = leasekit.aio.scheduler(memory, "sync")

    async def handler(_):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    await keys.wake("a")
    assert await keys.run_due(handler) == leasekit.Tally(completed=0, failed=1, interrupted=0)


def test_a_loop_that_ends_under_its_worker_interrupts_the_runs(memory):
    keys, tasks = leasekit.aio.scheduler(memory, "sync"), []

    async def main():
        begun = asyncio.Event()

        async def handler(_):
            begun.set()
            await asyncio.Event().wait()

        await keys.wake("a")
        tasks.append(asyncio.create_task(keys.run(handler)))
        await begun.wait()

    asyncio.run(main())
    found = leasekit.scheduler(memory, "sync").get("a")
    assert (found.state, found.attempts, found.last_run.outcome) == ("due", 0, "interrupted")
