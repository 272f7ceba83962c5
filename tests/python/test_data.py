"""How values and arrays travel."""

import collections
import gc
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rfaas
from support import identity, is_shared_memory

LARGE = 200_000


@pytest.fixture(scope="module", params=["shm", "tcp"])
def pool(request):
    with rfaas.Executor(1, transport=request.param) as executor:
        yield executor


def test_values_keep_their_types(pool):
    values = [None, True, 2**100, -0.0, 1j, "é\udc80", b"x", bytearray(b"x"), (1, [2, {3: {4}}]), np.float32(1)]
    values += [collections.OrderedDict(a=1), range(3), [[[[[[[[[[[1]]]]]]]]]]]]
    for value in [*values, values]:
        assert repr(pool.submit(identity, value).result()) == repr(value)


def test_shared_and_circular_containers_keep_their_shape(pool):
    inner, circle = [], []
    circle += [circle] * 50
    first, second = pool.submit(identity, [inner, inner]).result()
    assert first is second
    copy = pool.submit(identity, circle).result()
    assert copy[49] is copy


def test_results_of_any_size_arrive_whatever_came_before(pool):
    sizes = [0, 400, 450, 470, 500, 8100, 8200, 3, 70_000, 5_000_000, 1, 65_400, 65_536, 9_000_000]
    random = np.random.default_rng(1)
    for size in sizes:
        data = random.bytes(size)
        assert pool.submit(identity, data).result() == data
        assert pool.submit(np.full, size, 7, "u1").result().tobytes() == b"\7" * size
    pending = [pool.submit(np.arange, size) for size in sizes]
    assert all(np.array_equal(future.result(), np.arange(size)) for future, size in zip(pending, sizes, strict=True))


def arrays(count):
    plain = np.arange(count, dtype=float)
    frozen = plain.copy()
    frozen.flags.writeable = False
    yield from [plain, frozen, plain[::-2], plain.reshape(2, -1).T, plain.reshape(2, -1)[:, 1:], plain.astype(">i4")]
    yield from [plain.astype("M8[s]"), plain.astype("U6"), plain.astype([("a", "i1"), ("b", "f8")])]
    yield from [np.array(5.0), np.empty((0, 3)), np.array([None, "x"]), np.broadcast_to(1.0, count)]


@pytest.mark.parametrize("count", [4, LARGE])
def test_arrays_of_every_layout_arrive_equal_and_writable(pool, count):
    for array in arrays(count):
        there, back = pool.submit(lambda a: (a.flags.writeable and a.flags.aligned, a), array).result()
        assert there and back.flags.writeable
        assert back.dtype == array.dtype and np.array_equal(back, array) and back.flags.fnc == array.flags.fnc


@pytest.mark.parametrize("count", [4, LARGE])
def test_a_function_may_change_its_argument(pool, count):
    for array in np.zeros(count), rfaas.empty(count):
        array[:] = 0
        assert pool.submit(lambda a: np.add(a, 1, out=a).sum(), array).result() == count
        assert not array.any()


def test_an_argument_that_a_function_keeps_is_not_overwritten_by_later_calls(pool):
    def keep(array):
        import support

        support.__dict__.setdefault("kept", []).append(array[1:])
        return [(view.min(), view.max()) for view in support.kept]

    for number in range(1, 5):
        kept = pool.submit(keep, np.full(LARGE, number)).result()
        assert pool.submit(np.sum, np.full(LARGE, -1)).result() == -LARGE
    assert kept == [(number, number) for number in range(1, 5)]


def test_on_shm_both_ends_use_arrays_where_they_arrive():
    def addresses(array, frame, table):
        return array.ctypes.data, frame["a"].to_numpy().ctypes.data, table["a"].chunks[0].buffers()[1].address

    def check_and_return(*values):
        return list(map(is_shared_memory, addresses(*values))), values

    array = np.arange(LARGE, dtype=float)
    frame = pd.DataFrame({"a": array, "when": pd.to_datetime(array), "name": "text"})
    table = pa.table({"a": array})
    with rfaas.Executor(1, transport="shm") as pool:
        there, values = pool.submit(check_and_return, array, frame, table).result()
    assert there == [True] * 3 and all(map(is_shared_memory, addresses(*values)))
    assert values[1].equals(frame) and values[2].equals(table)
    values[1].loc[0, "a"] = 5
    assert values[1]["a"].sum() == array.sum() + 5


def test_a_long_queue_after_a_large_result_reserves_little_room(gate):
    def addresses():
        with open("/proc/self/statm") as sizes:
            return int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    with rfaas.Executor(1) as pool:
        pool.submit(np.zeros, 16 << 20, "u1").result()
        pool.submit(gate.hold)
        before = addresses()
        queued = [pool.submit(np.zeros, 1) for _ in range(2000)]
        growth = addresses() - before
        gate.open()
        assert growth < 8 << 30 and all(future.result().shape == (1,) for future in queued)


def test_an_array_outlives_its_pool():
    pool = rfaas.Executor(1)
    results = [pool.submit(np.full, LARGE, number).result() for number in range(3)]
    pool.shutdown()
    del pool
    gc.collect()
    results[0] += 5
    assert [set(result) for result in results] == [{5}, {1}, {2}]
