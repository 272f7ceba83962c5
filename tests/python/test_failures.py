"""Exceptions, crashes, timeouts and Ctrl-C."""

import concurrent.futures as futures
import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures.process import BrokenProcessPool

import pytest
import rfaas
from support import ROOT, crash, crash_once, descendants, eventually, identity, is_running, write_script


class PickyError(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code
        self.lock = threading.Lock()


class FormattingError(Exception):
    def __init__(self, name):
        super().__init__(f"no such thing: {name}")


def throw(make):
    raise make()  # the line that raises


def test_an_exception_has_its_own_type_and_the_workers_traceback(pool):
    error = pool.submit(throw, lambda: FileNotFoundError(2, "gone", "a.txt")).exception()
    assert type(error) is FileNotFoundError and (error.errno, error.filename) == (2, "a.txt")
    assert "# the line that raises" in str(error.__cause__)


def test_an_exception_that_pickle_would_spoil_arrives_whole(pool):
    error = pool.submit(throw, lambda: PickyError(code=7)).exception()
    assert (type(error), str(error), error.code) == (PickyError, "code 7", 7)
    assert str(pool.submit(throw, lambda: FormattingError("x")).exception()) == "no such thing: x"


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, StopIteration, TimeoutError])
def test_any_exception_fails_only_its_own_task(pool, kind):
    with pytest.raises(kind):
        pool.submit(throw, kind).result()
    assert pool.submit(identity, 1).result() == 1


class FailsToLoad:
    def __reduce__(self):
        return int, ("no number",)


def test_what_cannot_be_pickled_fails_its_own_call(pool):
    lock = threading.Lock()
    assert "cannot pickle" in str(pool.submit(identity, lock).exception())
    assert "cannot pickle" in str(pool.submit(lambda: lock).exception())
    assert "cannot pickle" in str(pool.submit(threading.Lock).exception())
    assert "no number" in str(pool.submit(identity, FailsToLoad()).exception())
    assert "no number" in str(pool.submit(FailsToLoad).exception())
    assert "not callable" in str(pool.submit(None).exception())
    assert pool.submit(identity, 1).result() == 1


@pytest.mark.parametrize(
    ("end", "code", "text"),
    [
        (crash, "FunctionCrashed", "function crash crashed .*SIGSEGV"),
        (lambda: os._exit(5), "FunctionCrashed", "exit status 5"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "ExecutorLost", "SIGKILL"),
    ],
)
def test_a_crash_fails_its_own_call_and_the_pool_carries_on(gate, end, code, text):
    with rfaas.Executor(2) as pool:
        bystander = pool.submit(gate.hold, "unharmed")
        doomed = pool.submit(end)
        later = [pool.submit(identity, n) for n in range(20)]
        with pytest.raises(rfaas.Error, match=text) as caught:
            doomed.result()
        assert caught.value.code == code and isinstance(caught.value, BrokenProcessPool)
        assert [future.result() for future in later] == list(range(20))
        gate.open()
        assert bystander.result() == "unharmed"


def test_retries_run_a_task_again_with_its_original_arguments(tmp_path):
    import numpy as np

    def change_then_crash(values):
        values += 1
        return crash_once(tmp_path / "crashed", values.sum())

    with rfaas.Executor(1, retries=1) as pool:
        assert pool.submit(change_then_crash, np.zeros(100_000)).result() == 100_000
        assert pool.submit(crash).exception().code is rfaas.ErrorCode.FunctionCrashed


def test_a_timeout_stops_the_task_and_spares_those_that_wait(gate):
    with rfaas.Executor(1, timeout=1) as pool:
        worker = pool.submit(os.getpid).result()
        endless = [pool.submit(time.sleep, 1000), pool.submit(sum, range(10**15))]
        behind = pool.submit(identity, "ran")
        for future in endless:
            with pytest.raises(TimeoutError) as caught:
                future.result()
            assert caught.value.code is rfaas.ErrorCode.Timeout
        assert not is_running(worker)
        assert behind.result() == "ran"


def test_a_failing_initializer_breaks_the_pool():
    with rfaas.Executor(1, initializer=int, initargs=["no number"]) as pool:
        for future in [pool.submit(identity, 1)]:
            with pytest.raises(futures.BrokenExecutor, match="no number"):
                future.result()
        with pytest.raises(futures.BrokenExecutor):
            pool.submit(identity, 1)


def test_an_initializer_that_crashes_fails_the_constructor():
    with pytest.raises(rfaas.Error, match="ended while it started or ran the initializer: exit status 3"):
        rfaas.Executor(1, initializer=os._exit, initargs=[3])


def test_errors_have_the_codes_of_the_library_and_can_be_pickled():
    header = (ROOT / "common/include/rfaas/error.hpp").read_text()
    assert [code.name for code in rfaas.ErrorCode] == re.findall(r"^  (\w+) = \d+", header, re.MULTILINE)
    copy = pickle.loads(pickle.dumps(rfaas.Error(rfaas.ErrorCode.OutputTooSmall, "text", 8)))
    assert (copy.code, str(copy), copy.size_needed) == (rfaas.ErrorCode.OutputTooSmall, "text", 8)


WAITS = {
    "result": "with rfaas.Executor(2) as pool: [f.result() for f in [pool.submit(hold) for _ in range(9)]]",
    "map": "pool = rfaas.Executor(2); list(pool.map(hold, range(9)))",
    "ref": "with rfaas.Executor(2) as pool: [r.get() for r in [pool.remote(hold) for _ in range(9)]]",
    "shutdown": "with rfaas.Executor(2) as pool: pool.map(hold, range(9))",
    "exit": "pool = rfaas.Executor(2); pool.map(hold, range(9))",
    "start": "rfaas.Executor(2, initializer=hold)",
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_interrupts_a_wait_and_leaves_no_process(tmp_path, gate, wait):
    text = f"""
        import os, signal, time, rfaas
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def hold(*_):
            open(f"held-{{os.getpid()}}", "w").close()
            time.sleep(1000)
        {WAITS[wait]}
    """
    with subprocess.Popen(write_script(tmp_path, text), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as script:
        gate.wait_for(2)
        processes = descendants(script.pid)
        script.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in script.communicate(timeout=60)[1]
    assert eventually(lambda: not any(map(is_running, processes)))


def interrupt_main_thread(process):
    if os.getpid() == process and threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt
    return "whole"


class InterruptsItsUnpickling:
    """Stands for a Ctrl-C that comes while the caller's main thread unpickles a result or an exception."""

    def __init__(self, process):
        self.process = process

    def __reduce__(self):
        return interrupt_main_thread, (self.process,)


@pytest.mark.parametrize("fails", [False, True])
def test_ctrl_c_during_unpickling_reaches_the_caller_and_spares_the_future(pool, fails):
    def task(process):
        if fails:
            raise KeyError(InterruptsItsUnpickling(process))
        return InterruptsItsUnpickling(process)

    pool.submit(task, 0).exception()  # Now room is ready for the answer, so the pool's thread need not fetch it.
    future = pool.submit(task, os.getpid())
    with pytest.raises(KeyboardInterrupt):
        eventually(future.done)
    assert (future.exception().args[0] if fails else future.result()) == "whole"


def test_ctrl_c_while_a_dropped_future_is_completed_reaches_the_caller(pool):
    pool.submit(InterruptsItsUnpickling, os.getpid())
    with pytest.raises(KeyboardInterrupt):
        eventually(lambda: not pool.submit(int))


def test_a_pool_ends_whichever_line_of_a_submission_ctrl_c_interrupts():
    def trace(frame, event, _argument):
        nonlocal lines_left
        lines_left -= event == "line"
        if lines_left < 0:
            raise KeyboardInterrupt
        return trace if frame.f_globals["__name__"] == "rfaas._refs" else None

    with rfaas.Executor(1) as pool:
        ref = pool.put(1)
        for lines in range(40):
            lines_left = lines
            with contextlib.suppress(KeyboardInterrupt):
                sys.settrace(trace)
                pool.remote(identity, ref)
                lines_left += 1000
            sys.settrace(None)
        assert lines_left >= 1000, "the last submission was not interrupted"


def test_ctrl_c_ends_a_pool_whose_callback_never_returns(gate, monkeypatch):
    monkeypatch.setattr("rfaas._pool._STOP_SECONDS", 0.01)
    called, may_return = threading.Event(), threading.Event()
    with pytest.raises(KeyboardInterrupt), rfaas.Executor(1) as pool:
        pool.submit(gate.hold).add_done_callback(lambda _: (called.set(), may_return.wait()))
        workers = gate.wait_for(1)
        gate.open()
        called.wait()
        raise KeyboardInterrupt
    assert not any(map(is_running, workers))
    may_return.set()


def test_an_interrupted_constructor_leaves_no_process_in_a_caller_that_goes_on(tmp_path, gate):
    text = """
        import os, signal, sys, time, rfaas
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def hold():
            open(f"held-{os.getpid()}", "w").close()
            time.sleep(1000)
        try:
            rfaas.Executor(3, initializer=hold)
        except KeyboardInterrupt:
            sys.stdin.read()
    """
    with subprocess.Popen(write_script(tmp_path, text), cwd=tmp_path, stdin=subprocess.PIPE) as script:
        gate.wait_for(3)
        processes = descendants(script.pid)
        script.send_signal(signal.SIGINT)
        assert eventually(lambda: not any(map(is_running, processes)))
    assert script.returncode == 0


def test_a_killed_caller_leaves_no_process(tmp_path, gate):
    text = "import support, rfaas; rfaas.Executor(2).submit(support.Gate('.').hold).result()"
    path = os.pathsep.join(sys.path)
    with subprocess.Popen(write_script(tmp_path, text), cwd=tmp_path, env={**os.environ, "PYTHONPATH": path}) as script:
        gate.wait_for(1)
        processes = descendants(script.pid)
        script.kill()
    assert eventually(lambda: not any(map(is_running, processes)))
