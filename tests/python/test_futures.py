"""The Executor's side of `concurrent.futures`."""

import asyncio
import concurrent.futures as futures
import gc
import itertools
import os
import threading
import time

import pytest
import rfaas
from support import descendants, eventually, identity, is_running


def test_it_is_a_standard_executor_with_standard_futures(pool):
    future = pool.submit(pow, 2, exp=5)
    assert isinstance(pool, futures.Executor) and isinstance(future, futures.Future)
    assert future.result() == 32 and future.result(0) == 32
    assert future.done() and future.exception() is None and not future.running() and not future.cancel()
    assert "finished returned int" in repr(future)


def test_a_future_that_is_only_polled_becomes_done(pool):
    future = pool.submit(bytes, 100_000)
    assert eventually(future.done)
    assert future.result(0) == bytes(100_000)


def test_a_future_knows_whether_it_waits_or_runs(gate):
    with rfaas.Executor(1) as pool:
        first, second, third = (pool.submit(gate.hold, n) for n in range(3))
        gate.wait_for(1)
        assert first.running() and "running" in repr(first) and not first.cancel()
        assert not second.running() and "pending" in repr(second)
        called = []
        second.add_done_callback(called.append)
        assert second.cancel() and second.cancel() and second.cancelled() and called == [second]
        assert futures.wait([second], timeout=0).done == {second}
        with pytest.raises(futures.CancelledError):
            second.result()
        with pytest.raises(TimeoutError):
            first.result(0.01)
        gate.open()
        assert (first.result(), third.result()) == (0, 2)


def test_cancelling_wakes_a_thread_that_waits_for_the_result(gate):
    with rfaas.Executor(1) as pool, futures.ThreadPoolExecutor() as threads:
        pool.submit(gate.hold)
        waiting = pool.submit(int)
        waiters = [threads.submit(waiting.result) for _ in range(3)]
        assert waiting.cancel()
        assert all(isinstance(waiter.exception(), futures.CancelledError) for waiter in waiters)
        gate.open()


def test_no_task_waits_behind_a_long_one_while_a_worker_is_free(pool, gate):
    for _ in range(100):
        pool.submit(identity, 1).result()
    held = pool.submit(gate.hold, "held")
    assert [future.result() for future in [pool.submit(identity, n) for n in range(50)]] == list(range(50))
    gate.open()
    assert held.result() == "held"


def test_tasks_run_though_nobody_asks_for_their_results(pool, tmp_path):
    def touch(number):
        (tmp_path / str(number)).touch()
        return bytes(number * 10_000)

    kept = [pool.submit(touch, number) for number in range(10)]
    for number in range(10, 20):
        pool.submit(touch, number)
    assert eventually(lambda: len(os.listdir(tmp_path)) == 20)
    assert [len(future.result()) for future in kept] == [number * 10_000 for number in range(10)]


def test_a_callback_may_submit_more(pool):
    reached = threading.Event()

    def step(future):
        if future.result() == 200:
            reached.set()
        else:
            pool.submit(identity, future.result() + 1).add_done_callback(step)

    pool.submit(identity, 0).add_done_callback(step)
    assert reached.wait(60)


def test_threads_share_a_pool_however_they_wait(pool):
    def use(seed):
        for number in range(300):
            value = bytes([seed]) * (number * 37 % 3000)
            future = pool.submit(identity, value)
            if (seed + number) % 3 == 0:
                assert futures.wait([future]).done == {future}
            elif (seed + number) % 3 == 1 and future.cancel():
                continue
            assert future.result() == value
        return True

    with futures.ThreadPoolExecutor(6) as threads:
        assert all(threads.map(use, range(6)))


def test_asyncio_awaits_and_cancels(gate):
    async def main(pool):
        loop = asyncio.get_running_loop()
        squares = await asyncio.gather(*(loop.run_in_executor(pool, pow, n, 2) for n in range(50)))
        held = loop.run_in_executor(pool, gate.hold, "held")
        waiting = pool.submit(int)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(waiting), 0.01)
        gate.open()
        return squares, await held, waiting.cancelled()

    with rfaas.Executor(1) as pool:
        assert asyncio.run(main(pool)) == ([n * n for n in range(50)], "held", True)


def test_waiting_lets_other_threads_run(pool, gate):
    opener = threading.Thread(target=lambda: (gate.wait_for(1), gate.open()))
    opener.start()
    assert pool.submit(gate.hold, 7).result() == 7
    opener.join()


@pytest.mark.parametrize("chunksize", [None, 1, 7, 10**6])
@pytest.mark.parametrize("count", [0, 1, 3, 1000])
def test_a_map_gives_what_the_builtin_does(pool, count, chunksize):
    assert list(pool.map(str, range(count), chunksize=chunksize)) == list(map(str, range(count)))
    lazy = (n for n in range(count))
    assert list(pool.map(divmod, lazy, itertools.repeat(3), chunksize=chunksize)) == [
        divmod(n, 3) for n in range(count)
    ]


def test_a_map_yields_every_result_before_the_first_failure(pool):
    def results_before(error, function, items):
        seen = []
        with pytest.raises(error):
            for result in pool.map(function, items):
                seen.append(result)
        return seen

    expected = list(range(500))
    assert results_before(ZeroDivisionError, lambda n: n + 0 // (n - 500), range(1000)) == expected
    assert results_before(TypeError, lambda n: threading.Lock() if n == 500 else n, range(1000)) == expected
    assert results_before(TypeError, identity, [*range(500), threading.Lock(), *range(500)]) == expected


def test_a_map_of_few_items_uses_every_worker(gate):
    with rfaas.Executor(5) as pool:
        results = pool.map(gate.hold, range(5))
        assert len(gate.wait_for(5)) == 5
        gate.open()
        assert list(results) == list(range(5))


def test_a_map_that_times_out_stops_its_tasks(gate):
    with rfaas.Executor(2) as pool:
        results = pool.map(gate.hold, range(10), timeout=0.01)
        workers = gate.wait_for(2)
        with pytest.raises(TimeoutError):
            next(results)
        assert eventually(lambda: not any(map(is_running, workers)))
        assert pool.submit(identity, 1).result() == 1
        assert len(gate.held()) == 2


def test_shutdown_can_cancel_what_has_not_started(gate):
    pool = rfaas.Executor(2)
    all_futures = [pool.submit(gate.hold, n) for n in range(10)]
    gate.wait_for(2)
    pool.shutdown(wait=False, cancel_futures=True)
    for refused in lambda: pool.submit(int), lambda: pool.map(int, []):
        with pytest.raises(RuntimeError, match="after shutdown"):
            refused()
    gate.open()
    pool.shutdown()
    assert [future.result() for future in all_futures[:2]] == [0, 1]
    assert all(future.cancelled() for future in all_futures[2:])


def test_pools_leave_nothing_behind():
    def holdings():
        gc.collect()
        return descendants(os.getpid()), len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    def use_one():
        with rfaas.Executor(2) as pool:
            assert len(pool.submit(bytes, 1 << 20).result()) == 1 << 20

    use_one()
    before = holdings()
    for _ in range(3):
        use_one()
    assert eventually(lambda: all(now <= then for now, then in zip(holdings()[1:], before[1:], strict=True)))
    assert set(holdings()[0]) <= set(before[0])


def test_a_pool_that_is_dropped_finishes_its_tasks_and_ends():
    pool = rfaas.Executor(1)
    worker = pool.submit(os.getpid).result()
    results = pool.map(abs, range(-5, 0))
    del pool
    assert list(results) == [5, 4, 3, 2, 1]
    assert eventually(lambda: not is_running(worker))


def test_an_idle_worker_does_not_wake(pool):
    worker = pool.submit(os.getpid).result()

    def is_asleep():
        def state():
            with open(f"/proc/{worker}/status") as status:
                return [line for line in status if "ctxt_switches" in line or line.startswith("State")]

        before = state()
        time.sleep(0.3)
        return state() == before and "sleeping" in before[0]

    assert eventually(is_asleep)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"max_workers": 0}, ValueError, "max_workers"),
        ({"max_workers": 1.5}, TypeError, "integer"),
        ({"initializer": 3}, TypeError, "initializer"),
        ({"initializer": print, "initargs": [threading.Lock()]}, TypeError, "pickle"),
        ({"timeout": 0}, ValueError, "timeout"),
        ({"timeout": float("nan")}, ValueError, "timeout"),
        ({"retries": -1}, ValueError, "retries"),
        ({"transport": "pigeon"}, rfaas.Error, "pigeon"),
        ({"cluster": 5}, ValueError, "host:port"),
        ({"python": "/nowhere/python"}, rfaas.Error, "cannot run the interpreter /nowhere/python"),
    ],
)
def test_a_wrong_option_is_named(options, error, text):
    with pytest.raises(error, match=text):
        rfaas.Executor(**options)
