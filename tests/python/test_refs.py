"""Values that stay with the workers."""

import itertools
import os
import pickle
import time
import traceback

import numpy as np
import pytest
import rfaas
from support import crash, eventually, identity, is_shared_memory

LARGE = 200_000


@pytest.fixture(scope="module", params=["shm", "tcp"])
def pool(request):
    with rfaas.Executor(2, transport=request.param) as executor:
        yield executor


@pytest.mark.parametrize("count", [3, LARGE])
def test_a_ref_stands_for_its_value_anywhere_among_the_arguments(pool, count):
    values = np.ones(count)
    table = pool.put(values)
    values[:] = 5
    sums = pool.remote(np.cumsum, table)
    assert pool.submit(np.sum, table).result() == count
    assert pool.remote(np.max, sums).get() == count and sums.ready()
    assert pool.submit(lambda pair, *, by: pair[0] is by["k"], [table, sums], by={"k": table}).result()
    assert pool.submit(lambda: table[0] + sums[-1]).result() == count + 1
    assert list(pool.map(lambda a, n: a[0] + n, itertools.repeat(table), range(200))) == list(range(1, 201))
    assert pool.put(None).get() is None


@pytest.mark.parametrize("count", [3, LARGE])
def test_a_refs_arrays_are_read_only_there_and_writable_here(pool, count):
    for ref in pool.put(np.zeros(count)), pool.remote(np.zeros, count):
        assert "read-only" in str(pool.submit(lambda a: a.fill(1), ref).exception())
        assert pool.submit(lambda a, own: np.add(own, a, out=own).sum(), ref, np.ones(count)).result() == count
        for copy in ref.get(), pool.submit(identity, ref).result():
            copy += 1
        assert not ref.get().any()


def test_workers_use_a_refs_arrays_in_shared_memory(pool):
    for ref in pool.put(np.zeros(LARGE)), pool.remote(np.zeros, LARGE):
        assert all(pool.map(lambda a: is_shared_memory(a.ctypes.data), [ref] * 8))


def test_a_view_that_a_function_keeps_outlives_the_ref():
    def keep(array):
        import support

        support.__dict__.setdefault("kept", []).append(array)
        return [(view.min(), view.max()) for view in support.kept]

    with rfaas.Executor(1) as pool:
        for number in range(6):
            ref = pool.put(np.full(LARGE, number)) if number % 2 else pool.remote(np.full, LARGE, number)
            kept = pool.submit(keep, ref).result()
            del ref
    assert kept == [(number, number) for number in range(6)]


def test_a_long_chain_runs_without_the_caller(pool):
    ref = pool.put(0)
    for _ in range(2000):
        ref = pool.remote(int.__add__, ref, 1)
    assert ref.get() == 2000


def test_a_failure_reaches_all_that_depend_on_it(pool):
    def first_cause():
        raise KeyError("first")

    last = pool.remote(identity, pool.remote(identity, pool.remote(first_cause)))
    for wait in last.get, pool.submit(identity, last).result:
        with pytest.raises(KeyError, match="first") as caught:
            wait()
        assert "in first_cause" in "".join(traceback.format_exception(caught.value))


def test_a_lost_value_is_made_again_only_with_retries():
    def make():
        return os.getpid(), np.ones(LARGE)

    for retries in 0, 1:
        with rfaas.Executor(1, retries=retries) as pool:
            made, put = pool.remote(make), pool.put("put")
            assert eventually(made.ready)
            assert pool.submit(crash, put).exception().code == "FunctionCrashed"
            assert pool.submit(identity, put).result() == "put"
            if retries:
                assert made.get()[0] == pool.submit(os.getpid).result()
            else:
                assert pool.submit(identity, made).exception().code == "DataLost"


def test_waiting_for_a_ref_can_time_out_and_shutdown_waits_for_it(gate):
    with rfaas.Executor(1) as pool:
        held = pool.remote(gate.hold, "held")
        with pytest.raises(TimeoutError):
            held.get(timeout=0.01)
        assert not held.ready()
        future = pool.submit(identity, held)
        pool.shutdown(wait=False)
        gate.open()
    assert future.result(0) == "held"
    with pytest.raises(rfaas.Error) as caught:
        held.get()
    assert caught.value.code == "LeaseEnded"
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.put(1)


def test_the_pools_timeout_stops_a_remote_task():
    with rfaas.Executor(1, timeout=0.2) as pool, pytest.raises(rfaas.Error) as caught:
        pool.remote(time.sleep, 1000).get()
    assert caught.value.code == "Timeout"


def test_a_ref_belongs_to_its_pool(pool):
    ref = pool.put(1)
    with rfaas.Executor(1) as other:
        assert "another pool" in str(other.submit(identity, ref).exception())
    for misuse in pickle.dumps, pool.put:
        with pytest.raises(TypeError, match="only be passed to a task"):
            misuse(ref)
