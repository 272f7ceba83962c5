"""native_call.py LIBRARY: prints as JSON what an 8-byte call of `echo` takes from Python, with default settings."""

import json
import statistics
import sys
import time

import rfaas

BATCH = 100


def main(library: str) -> None:
    value, result = rfaas.empty(1), rfaas.empty(1)
    value[0], result[0] = 7, 0
    times = []
    with rfaas.Client.local().lease(library) as lease:
        echo = lease.function("echo")
        for _ in range(2000):
            start = time.perf_counter()
            for _ in range(BATCH):
                echo.execute(value, result)
            times.append(time.perf_counter() - start)
    if result[0] != 7:
        sys.exit("the result is wrong")
    print(json.dumps({"median_us": 1e6 * statistics.median(times) / BATCH}))


if __name__ == "__main__":
    main(*sys.argv[1:])
