"""The Executor under joblib, scikit-learn, Dask and SciPy."""

import os

import joblib
import numpy as np
import pytest
import rfaas.joblib  # noqa: F401
from joblib import Parallel, delayed
from support import eventually, is_running


def where():
    return os.getpid(), "RFAAS_FILES" in os.environ, os.environ["OPENBLAS_NUM_THREADS"]


def test_joblib_runs_on_workers_and_keeps_them_for_the_next_call():
    with joblib.parallel_config(backend="rfaas", n_jobs=2, inner_max_num_threads=3):
        assert Parallel()(delayed(pow)(n, 2) for n in range(500)) == [n * n for n in range(500)]
        places = {place for _ in range(3) for place in Parallel()(delayed(where)() for _ in range(8))}
    assert len(places) <= 2 and {place[1:] for place in places} == {(True, "3")}


def test_joblib_yields_results_and_nests():
    def inner(n):
        return sum(Parallel(n_jobs=2)(delayed(abs)(-m) for m in range(n)))

    results = Parallel(n_jobs=-1, backend="rfaas", return_as="generator_unordered")(delayed(inner)(n) for n in range(5))
    assert sorted(results) == [0, 0, 1, 3, 6]


def test_a_failure_under_joblib_stops_the_other_tasks(gate):
    def task(number):
        if number == 0:
            return gate.hold()
        gate.wait_for(1)
        raise KeyError(number)

    with Parallel(n_jobs=2, backend="rfaas") as parallel:
        with pytest.raises(KeyError):
            parallel(delayed(task)(number) for number in range(2))
        assert eventually(lambda: not any(map(is_running, gate.held())))
        assert parallel(delayed(abs)(-n) for n in range(3)) == [0, 1, 2]


def test_a_grid_search_scores_as_it_does_alone():
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    def scores(jobs):
        search = GridSearchCV(SVC(), {"C": [0.01, 1, 100]}, n_jobs=jobs).fit(*load_iris(return_X_y=True))
        return search.cv_results_["mean_test_score"].tolist()

    with joblib.parallel_config(backend="rfaas"):
        assert scores(2) == scores(1)


def test_dask_takes_it_as_its_scheduler(pool):
    import dask
    import dask.array

    values = np.arange(40_000.0).reshape(200, 200)
    blocks = dask.array.from_array(values, chunks=50)
    assert np.array_equal((blocks @ blocks.T).compute(scheduler=pool), values @ values.T)
    assert dask.delayed(os.getpid)().compute(scheduler=pool) != os.getpid()


def test_scipy_takes_its_map_as_workers(pool):
    from scipy.optimize import differential_evolution

    def solve(workers):
        options = {"rng": 1, "maxiter": 20, "updating": "deferred", "workers": workers}
        return differential_evolution(lambda x: ((x - 1) ** 2).sum(), [(-3, 3)] * 2, **options).x.tolist()

    assert solve(pool.map) == solve(map)
