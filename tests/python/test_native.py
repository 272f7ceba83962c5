"""Native libraries, called from Python."""

import array
import ctypes
import gc
import re
import signal
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rfaas
from support import BUILD, eventually, run_script

LIBRARY = BUILD / "tests/python/libpython_functions.so"


class Step(ctypes.Structure):
    _fields_ = [("rate", ctypes.c_double), ("round", ctypes.c_int)]


@pytest.fixture(scope="module", params=["shm", "tcp"])
def lease(request):
    with rfaas.Client.local(local_cores=2).lease(LIBRARY, cores=2, transport=request.param) as leased:
        assert leased.transport(1) == request.param
        yield leased


@pytest.mark.parametrize("count", [0, 3, 300_000])
def test_a_function_takes_any_contiguous_buffer(lease, count):
    expected = np.arange(count, dtype=float)
    pooled = rfaas.empty(count)
    pooled[:] = expected
    for values in pooled, expected, expected.tobytes(), array.array("d", expected):
        for output in rfaas.empty(count), bytearray(8 * count):
            assert lease.function("scale").execute(values, output) == 8 * count
            assert np.array_equal(np.frombuffer(output), 2 * expected)


def test_unfit_buffers_are_refused(lease):
    scale = lease.function("scale")
    with pytest.raises(ValueError, match="contiguous"):
        scale.execute(np.ones(4)[::2], np.ones(2))
    with pytest.raises(BufferError, match="writable"):
        scale.execute(np.ones(1), bytes(8))
    with pytest.raises(TypeError, match="bytes-like"):
        scale.execute([1.0])
    with pytest.raises(rfaas.Error) as caught:
        scale.execute(np.ones(4), np.ones(2))
    assert (caught.value.code, caught.value.size_needed) == (rfaas.ErrorCode.OutputTooSmall, 32)


def test_a_typed_function_takes_and_returns_pythons_values(lease):
    describe = lease.function("describe")
    assert describe(-3, True, 0.5, "é", Step(0.1, 7), -1) == "-3 yes 0.500000 é 7 -1"
    assert describe(0, False, 1, b"", struct.pack("di4x", 0, 2), 1) == "0 no 1.000000  2 1"
    assert lease.function("dot")([1, 2], np.array([3, 4], "f4")) == 11
    assert lease.function("total")(b"\1\2") + lease.function("total")(np.array([3])) == 6
    assert lease.function("do_nothing")() is None
    assert [lease.function("next_number")(worker=worker) for worker in (0, 0, 1)] == [1, 2, 1]


def test_nested_values_come_back_as_they_went(lease):
    table = {"a": [None, (1, "one")], "": []}
    steps = np.zeros(2, np.dtype([("rate", "f8"), ("round", "i4")], align=True))
    steps["round"] = 5, 6
    back = lease.function("echo_nested")((table, ["x", "yz"], (1, -2, 3), 1 + 2j, steps, b"\0\xff", "c"))
    assert back[:2] == (table, ["x", "yz"]) and back[2].tolist() == [1, -2, 3] and back[3] == 1 + 2j
    assert [Step.from_buffer_copy(step).round for step in back[4]] == [5, 6]
    assert back[5:] == (b"\0\xff", "c")


def test_large_typed_values_travel_both_ways(lease):
    results = [lease.function("count_to")(end) for end in (5, 1_000_000, 0, 200, 2_000_000)]
    assert all(np.array_equal(result, np.arange(len(result))) and result.flags.writeable for result in results)
    assert list(map(len, results)) == [5, 1_000_000, 0, 200, 2_000_000]
    ones = rfaas.empty((500, 500))
    ones[:] = 1
    assert lease.function("dot")(ones, np.full(250_000, 2.0)) == 500_000


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("dot", ([1.0],), "takes 2 arguments, and was given 1"),
        ("dot", ([1.0], ["x"]), "in argument 2"),
        ("dot", (1.0, [1.0]), "in argument 1, 1.0 is no sequence"),
        ("count_to", (-1,), "-1 is no u32"),
        ("count_to", (1.5,), "1.5 is no u32"),
        ("total", ([256],), "256"),
        ("total", (np.array([-1]),), "out of range"),
        ("total", (np.array([0.5]),), "float64 are no u8"),
        ("describe", (0, True, 0, "", bytes(3), 1), "struct Step has 16 bytes, not 3"),
        ("scale", (), "call it with execute"),
    ],
)
def test_arguments_that_do_not_fit_are_named(lease, name, arguments, text):
    with pytest.raises(TypeError, match=re.escape(text)):
        lease.function(name)(*arguments)


def test_failures_are_errors_with_codes(lease, tmp_path):
    def code_of(action, text):
        with pytest.raises(rfaas.Error, match=text) as caught:
            action()
        return caught.value.code

    assert code_of(lambda: lease.function("dot")([1], []), "the sizes differ") == "FunctionFailed"
    assert code_of(lambda: lease.function("scael"), "did you mean") == "FunctionNotFound"
    assert code_of(lambda: lease.function("do_nothing")(worker=9), "9") == "InvalidArgument"
    assert code_of(lambda: lease.function("hang").execute(bytes(tmp_path / "x"), timeout=0.05), "hang") == "Timeout"
    assert code_of(lambda: rfaas.Client.local().lease(tmp_path / "none.so"), "none.so") == "LibraryNotFound"


def test_a_wrong_option_is_named():
    client = rfaas.Client.local()
    with pytest.raises(TypeError, match="no option core, but only .*cores"):
        client.lease(LIBRARY, core=2)
    for name, value in ("cores", -1), ("files", "one"), ("wait", float("nan")), ("environment", {"A": 1}):
        with pytest.raises(TypeError, match=f"{name} cannot be"):
            client.lease(LIBRARY, **{name: value})


def test_threads_call_at_the_same_time(lease):
    dot = lease.function("dot")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: dot([n], [2]), range(500))) == list(range(0, 1000, 2))


def test_a_signal_interrupts_a_call_and_cancels_it(lease, tmp_path):
    marker = tmp_path / "started"
    main = threading.get_ident()
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupter = threading.Thread(target=lambda: (eventually(marker.exists), signal.pthread_kill(main, signal.SIGINT)))
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        lease.function("hang").execute(bytes(marker), worker=0)
    interrupter.join()
    signal.signal(signal.SIGINT, earlier)
    assert lease.function("dot")([2], [3], worker=0) == 6


def test_a_script_may_end_while_a_daemon_thread_waits_for_a_call(tmp_path):
    text = f"""
        import os, sys, threading, time, rfaas

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)  # The waiting thread asks for the GIL ten times a second.

        hang = rfaas.Client.local().lease({str(LIBRARY)!r}).function("hang")
        threading.Thread(target=hang.execute, args=[os.path.abspath("started").encode()], daemon=True).start()
        while not os.path.exists("started"):
            time.sleep(0.002)
        sys.slow = SlowToGo()
    """
    run_script(tmp_path, text)


def test_a_lease_grows_reports_its_use_and_ends():
    lease = rfaas.Client.local(local_cores=2).lease(LIBRARY, hot_timeout=0)
    lease.resize(2)
    assert (lease.cores(), lease.workers()) == (2, 2) and "dot" in lease.function_names()
    dot = lease.function("dot")
    assert dot.signature == "(list<f64>,list<f64>)->f64" and dot([1], [1]) == 1
    assert lease.release().calls == 1
    with pytest.raises(rfaas.Error) as caught:
        dot([1], [1])
    assert caught.value.code is rfaas.ErrorCode.LeaseEnded


def test_a_function_keeps_its_lease():
    dot = rfaas.Client.local().lease(LIBRARY).function("dot")
    gc.collect()
    assert dot([2], [2]) == 4


def test_empty_is_like_numpys():
    made = rfaas.empty((2, 3), "i2")
    assert (made.shape, made.dtype, made.flags.writeable) == ((2, 3), "i2", True)
    for arguments, error in [((-1,), ValueError), ((1, object), TypeError), ((2**50,), MemoryError)]:
        with pytest.raises(error):
            rfaas.empty(*arguments)


def test_the_extension_modules_start_without_rdma_core():
    modules = list((BUILD / "lib").glob("_*.so"))
    assert len(modules) >= 2
    assert not re.search("libibverbs|librdmacm|libfabric", subprocess.check_output(["ldd", *modules], text=True))
