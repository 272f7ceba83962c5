"""The Executor on an RDMA device. The extension finds rdma-core only when it needs it."""

import numpy as np
import rfaas


def test_tasks_and_arrays_travel_on_verbs():
    values = np.arange(100_000)
    with rfaas.Executor(1, transport="verbs") as pool:
        assert list(pool.map(abs, range(-50, 0))) == list(range(50, 0, -1))
        for _ in range(2):
            assert np.array_equal(pool.submit(np.negative, values).result(), -values)
