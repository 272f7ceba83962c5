"""CPython's own tests of executors, imported from Debian's package and run against ours."""

import multiprocessing
import os
import sys
import unittest

import pytest
import rfaas

if "RFAAS_TEST_CPYTHON" not in os.environ or sys.version_info[:2] != (3, 11):
    pytest.skip("these are the tests of Python 3.11, as Debian packages them", allow_module_level=True)
sys.path.insert(0, os.environ["RFAAS_TEST_CPYTHON"])

from test import test_concurrent_futures as cpython  # noqa: E402

INTERNALS = "it reads the standard pool's private processes or threads"
CARRIES_ON = "it expects a broken pool, and here the call fails with its own exception"
RECYCLING = "there is no max_tasks_per_child"
DO_NOT_APPLY = {
    "test_processes_terminate": INTERNALS,
    "test_context_manager_shutdown": INTERNALS,
    "test_del_shutdown": INTERNALS,
    "test_shutdown_no_wait": INTERNALS,
    "test_killed_child": INTERNALS,
    "test_saturation": INTERNALS,
    "test_idle_process_reuse_one": INTERNALS,
    "test_idle_process_reuse_multiple": INTERNALS,
    "test_shutdown_deadlock_pickle": INTERNALS,
    "test_exit_at_task_unpickle": CARRIES_ON,
    "test_error_at_task_unpickle": CARRIES_ON,
    "test_error_during_result_unpickle_in_result_handler": CARRIES_ON,
    "test_exit_during_result_unpickle_in_result_handler": CARRIES_ON,
    "test_max_tasks_per_child": RECYCLING,
    "test_max_tasks_per_child_defaults_to_spawn_context": RECYCLING,
    "test_max_tasks_early_shutdown": RECYCLING,
    "test_ressources_gced_in_workers": "it passes a proxy of multiprocessing, whose key only its children have",
    "test_max_workers_too_large": "it is for Windows",
}


class RfaasExecutor(rfaas.Executor):
    def __init__(self, max_workers=None, mp_context=None, **options):
        super().__init__(max_workers, **options)


class OurPool(cpython.ExecutorMixin):
    executor_type = RfaasExecutor

    def get_context(self):
        return multiprocessing.get_context("spawn")

    def setUp(self):
        if self._testMethodName in DO_NOT_APPLY:
            raise unittest.SkipTest(DO_NOT_APPLY[self._testMethodName])
        super().setUp()


@pytest.fixture(autouse=True)
def _importable_in_scripts(monkeypatch):
    """Some tests run a script, which imports the executor by its name from `concurrent.futures`."""
    run = cpython.assert_python_ok
    prelude = (
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "import concurrent.futures, rfaas; concurrent.futures.RfaasExecutor = rfaas.Executor\n"
    )
    monkeypatch.setattr(cpython, "assert_python_ok", lambda flag, script: run(flag, prelude + script))


for suite in [
    cpython.InitializerMixin,
    cpython.FailingInitializerMixin,
    cpython.ProcessPoolShutdownTest,
    cpython.WaitTests,
    cpython.AsCompletedTests,
    cpython.ProcessPoolExecutorTest,
    cpython.ExecutorDeadlockTest,
]:
    globals()[f"Our{suite.__name__}"] = type(suite.__name__, (suite, OurPool, cpython.BaseTestCase), {})
