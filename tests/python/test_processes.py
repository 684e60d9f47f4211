"""Signals, forks and exits, each in a process of its own."""

import signal
import subprocess
import sys
import textwrap

import leasekit
import pytest

PRELUDE = """
import asyncio, os, signal, sys, threading, time, warnings
from datetime import timedelta
import leasekit
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
# A background job of a shell begins with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
store = leasekit.open(sys.argv[1])
options = dict(keys=["a"])

def handler(hold):
    print("holding", flush=True)
    hold.wait()
    hold.checkpoint("wound up")

async def coroutine(hold):
    print("holding", flush=True)
    await hold.wait()
    await hold.checkpoint("wound up")
"""
RELEASED = [(None, "wound up")]
WORKERS = {
    "threads": "leasekit.share(store, handler, **options)",
    "asyncio": "asyncio.run(leasekit.aio.share(store, coroutine, **options))",
    "a bare loop": "asyncio.new_event_loop().run_until_complete(leasekit.aio.share(store, coroutine, **options))",
}


@pytest.fixture
def start(postgres):
    children = []

    def start(code, url=postgres.url):
        line = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), url]
        children.append(subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return children[-1]

    yield start
    for child in children:
        child.kill()


def end_of(child):
    output, errors = child.communicate(timeout=120)
    return child.returncode, output, errors


@pytest.mark.parametrize("kind", WORKERS)
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143)])
def test_a_signal_hands_the_keys_over_and_ends_the_program(postgres, start, kind, number, status):
    child = start(f"{WORKERS[kind]}\nprint('it went on')")
    assert child.stdout.readline() == "holding\n"
    child.send_signal(number)
    code, output, errors = end_of(child)
    assert (code, output) == (status, ""), errors
    assert errors.endswith("KeyboardInterrupt\n") if number == signal.SIGINT else errors == ""
    assert postgres.leases() == RELEASED


def test_a_handler_of_the_application_is_left_in_place_and_what_it_raises_stops_the_worker(postgres, start):
    child = start(f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n{WORKERS['threads']}")
    child.stdout.readline()
    child.terminate()
    assert (end_of(child), postgres.leases()) == ((7, "", ""), RELEASED)


def test_more_signals_end_a_worker_whose_handler_hangs(start):
    child = start("""
        options["wind_up_timeout"] = timedelta(hours=1)
        leasekit.share(store, lambda hold: (print(flush=True), time.sleep(3600)), **options)
    """)
    child.stdout.readline()
    for _ in range(200):
        child.terminate()
        try:
            child.wait(0.3)
            break
        except subprocess.TimeoutExpired:
            continue
    assert child.returncode in (143, -signal.SIGTERM)


def test_ctrl_c_ends_a_worker_in_another_thread(postgres, start):
    child = start(f"threading.Thread(target=lambda: {WORKERS['threads']}).start()\ntime.sleep(3600)")
    child.stdout.readline()
    child.send_signal(signal.SIGINT)
    assert (end_of(child)[0], postgres.leases()) == (-signal.SIGINT, RELEASED)


def test_ctrl_c_ends_a_wait_for_a_lock(postgres, start):
    with leasekit.lock(postgres.store, "a"):
        child = start(
            "threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()\nleasekit.lock(store, 'a').acquire()"
        )
        assert end_of(child)[0] == -signal.SIGINT


@pytest.mark.parametrize("kind", ["threads", "asyncio"])
def test_a_worker_in_a_daemon_thread_winds_up_at_exit(start, kind):
    child = start(f"""
        wound_up = []
        def handler(hold):
            ready.set()
            print("stopping:", hold.wait())
        async def coroutine(hold):
            ready.set()
            print("stopping:", await hold.wait())
        ready = threading.Event()
        threading.Thread(target=lambda: {WORKERS[kind]}, daemon=True).start()
        ready.wait()
    """)
    assert end_of(child) == (0, "stopping: True\n", "")


def test_an_exit_under_busy_threads_is_clean(start):
    code = """
        def spin(hold):
            ready.set()
            while True:
                hold.checkpoint(str(time.time()))
        def wake():
            while True:
                keys.wake("a")
        ready, keys = threading.Event(), leasekit.scheduler(store, "sync")
        turn = leasekit.lock(store, "kept").acquire()
        threading.Thread(target=lambda: leasekit.share(store, spin, keys=list("abcd")), daemon=True).start()
        threading.Thread(target=wake, daemon=True).start()
        ready.wait()
    """
    for child in [start(code, "memory:") for _ in range(6)]:
        assert end_of(child) == (0, "", "")


def test_a_handler_that_calls_while_the_interpreter_exits_ends_quietly():
    program = """
        import atexit, threading
        entered, is_late, handlers = threading.Event(), threading.Event(), []
        atexit.register(lambda: (is_late.set(), handlers[0].join()))
        import leasekit
        def handler(hold):
            handlers.append(threading.current_thread())
            entered.set()
            is_late.wait()
            hold.checkpoint("late")
        store = leasekit.open("memory:")
        threading.Thread(target=lambda: leasekit.share(store, handler, keys=["a"]), daemon=True).start()
        entered.wait()
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_forked_child_leaves_its_parents_holds_alone_and_starts_afresh(start):
    child = start("""
        keys = leasekit.scheduler(store, "sync")
        def forking(hold):
            with leasekit.lock(store, "parent") as turn:
                for _ in range(20):
                    if os.fork() == 0:
                        for use in (lambda: hold.checkpoint("child"), lambda: hold.held, turn.release):
                            try:
                                use()
                                os._exit(1)
                            except leasekit.ForkError:
                                pass
                        keys.wake("by the child")
                        os._exit(leasekit.lock(store, "parent").try_acquire() is not None)
                    assert os.wait()[1] == 0
                assert turn.held
            hold.finish()
        leasekit.share(store, forking, stop_on_error=True, **options)
        with leasekit.lock(store, "parent") as turn:
            if os.fork() == 0:
                sys.exit()
            assert os.wait()[1] == 0 and leasekit.lock(store, "parent").try_acquire() is None
        print(keys.get("by the child").state)
    """)
    assert end_of(child) == (0, "due\n", "")


def test_sqlite_works_after_a_fork_only_if_the_parent_has_not_used_it(start, tmp_path):
    code = """
        import multiprocessing
        def use():
            try:
                with leasekit.lock(store, "a"):
                    print("locked", flush=True)
            except leasekit.ForkError as error:
                print(error, flush=True)
        def fork():
            child = multiprocessing.get_context("fork").Process(target=use)
            child.start()
            child.join()
        print(len(os.listdir("/proc/self/task")), flush=True)
        fork(), use(), fork()
    """
    status, output, errors = end_of(start(code, f"sqlite:{tmp_path}/leases.db"))
    assert (status, output.split("\n")[:3], errors) == (0, ["1", "locked", "locked"], "")
    assert "use spawn" in output


def test_the_package_brings_the_command(tmp_path):
    def command(*words):
        line = [sys.executable, "-m", "leasekit", words[0], "-q", "--store", f"sqlite:{tmp_path}/a.db", *words[1:]]
        return subprocess.run(line, capture_output=True, text=True, timeout=120)

    assert command("run", "--keys", "a", "--", "sh", "-c", "echo $LEASEKIT_KEY; echo finish >&3").stdout == "a\n"
    assert command("lock", "b", "--", "sh", "-c", "exit 9").returncode == 9
    assert "finished" in command("status").stdout


def test_a_signal_ends_the_program_although_the_worker_is_cancelled_meanwhile(start):
    child = start("""
        async def main():
            async def signalled(hold):
                os.kill(os.getpid(), signal.SIGTERM)
                await hold.wait()
                worker.cancel()
            worker = asyncio.create_task(leasekit.aio.share(store, signalled, **options))
            await asyncio.wait([worker])
            await asyncio.Event().wait()
        asyncio.run(main())
    """)
    assert end_of(child)[0] == 143


def test_a_signal_ends_the_program_after_a_workers_loop_was_closed(start):
    child = start("""
        loop, began = asyncio.new_event_loop(), asyncio.Event()
        async def begin(hold):
            began.set()
            await hold.wait()
        task = loop.create_task(leasekit.aio.share(store, begin, **options))
        loop.run_until_complete(began.wait())
        loop.close()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(600)
    """)
    assert end_of(child)[0] == -signal.SIGTERM


@pytest.mark.parametrize("kind", ["threads", "asyncio"])
def test_an_exit_in_a_handler_ends_the_program(start, kind):
    child = start(f"def handler(hold): sys.exit(3)\nasync def coroutine(hold): sys.exit(3)\n{WORKERS[kind]}")
    assert end_of(child)[0] == 3


def test_an_exit_hook_can_join_a_daemon_thread_that_leaves_a_lock(postgres):
    program = """
        import atexit, sys, threading
        stop, entered = threading.Event(), threading.Event()
        atexit.register(lambda: (stop.set(), thread.join()))
        import leasekit
        def hold():
            with leasekit.lock(leasekit.open(sys.argv[1]), "a"):
                entered.set()
                stop.wait()
        thread = threading.Thread(target=hold, daemon=True)
        thread.start()
        entered.wait()
    """
    ended = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program), postgres.url], capture_output=True, timeout=120
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
