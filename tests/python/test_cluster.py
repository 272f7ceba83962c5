"""Python workers on a cluster of two nodes, with and without a sandbox."""

import contextlib
import os
import subprocess
import sys
import sysconfig

import pytest
import rfaas
from support import BUILD, eventually, run_script


@contextlib.contextmanager
def server(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stdout if "listening on " in line).split()[-1]
        finally:
            process.terminate()


@contextlib.contextmanager
def cluster(folder, *node_flags):
    """Yields the environment of a client."""
    variables = {**os.environ, "RFAAS_KEY_FILE": str(folder / "key")}
    common = ["--key-file", folder / "key", "--listen", "127.0.0.1:0"]
    with contextlib.ExitStack() as servers:
        flags = ["--usage-database", folder / "usage.db", "--http", "127.0.0.1:0"]
        address = servers.enter_context(server(BUILD / "bin/resource_manager", *common, *flags))
        variables["RFAAS_RESOURCE_MANAGER"] = address
        for number in range(2):
            node = ["env", f"XDG_STATE_HOME={folder}/state{number}", BUILD / "bin/executor_manager", *common]
            flags = ["--resource-manager", address, "--cores", "2", "--memory", "4096", "--spares", "0"]
            flags += ["--name", f"node{number}"]
            servers.enter_context(server(*node, *flags, *node_flags))
        status = [BUILD / "bin/rfaas", "status", "--json"]
        assert eventually(lambda: subprocess.check_output(status, env=variables).count(b'"up"') == 2)
        yield variables


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster")) as variables:
        yield variables


@pytest.fixture(scope="module")
def sandboxed(tmp_path_factory):
    """Its nodes see the Python that the caller's virtual environment was made from, and nothing of the caller's."""
    flags = ["--sandbox", "bubblewrap"] + ([] if sys.base_prefix == "/usr" else ["--expose", sys.base_prefix])
    with cluster(tmp_path_factory.mktemp("cluster"), *flags) as variables:
        yield variables


BASE_PYTHON = f"{sysconfig.get_config_var('BINDIR')}/python{sysconfig.get_python_version()}"


def test_a_pool_takes_the_free_cores_of_the_environments_cluster(plain, tmp_path):
    text = """
        import os, sys, time, numpy as np, rfaas
        def meet(folder):
            open(f"{folder}/held-{os.getpid()}", "w").close()
            while sum(name.startswith("held-") for name in os.listdir(folder)) < 4:
                time.sleep(0.01)
            return sys.executable, os.getcwd() != folder
        with rfaas.Executor(transport="tcp") as pool:
            assert set(pool.map(meet, [os.getcwd()] * 4)) == {(sys.executable, True)}
            print(pool.submit(np.negative, np.ones(10**6)).result().sum())
            try:
                rfaas.Executor(1)
            except rfaas.Error as error:
                print(error.code)
    """
    assert run_script(tmp_path, text, env=plain) == "-1000000.0\nNoCapacity\n"


def test_joblib_uses_the_whole_cluster(plain, tmp_path):
    text = """
        import joblib, rfaas.joblib
        with joblib.parallel_config(backend="rfaas", n_jobs=-1):
            print(joblib.effective_n_jobs(-1), joblib.Parallel()(joblib.delayed(abs)(-n) for n in range(3)))
    """
    assert run_script(tmp_path, text, env=plain) == "4 [0, 1, 2]\n"


def test_the_scripts_modules_travel_into_a_sandbox_with_another_interpreter(sandboxed, tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("def late():\n import later\n return later.WORD\n")
    (tmp_path / "package/data.txt").write_text("data")
    (tmp_path / "later.py").write_text("WORD = 'late'\n")
    text = f"""
        import os, pkgutil, numpy as np, package, rfaas
        with rfaas.Executor(3, python={BASE_PYTHON!r}) as pool:
            print(pool.submit(os.path.exists, __file__).result(), pool.submit(package.late).result())
            print(pool.submit(lambda: pkgutil.get_data("package", "data.txt")).result())
            import pyarrow
            missing = pool.submit(len, pyarrow.array([1])).exception()
            print(repr(missing), {BASE_PYTHON!r} in missing.__notes__[0])
            def crash():
                os.abort()
            print("in crash" in str(pool.submit(crash).exception()))
    """
    assert run_script(tmp_path, text, env=sandboxed).splitlines() == [
        "False late",
        "b'data'",
        "ModuleNotFoundError(\"No module named 'pyarrow'\") True",
        "True",
    ]


def test_an_interpreter_that_the_node_does_not_see_is_named(sandboxed, monkeypatch):
    monkeypatch.setenv("RFAAS_KEY_FILE", sandboxed["RFAAS_KEY_FILE"])
    with pytest.raises(rfaas.Error, match=f"cannot run the interpreter {sys.executable}.*python="):
        rfaas.Executor(1, cluster=sandboxed["RFAAS_RESOURCE_MANAGER"])


def test_another_version_of_python_is_named(plain, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 7, 0)")
    other = tmp_path / "python"
    other.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path} exec {sys.executable} "$@"\n')
    other.chmod(0o755)
    monkeypatch.setenv("RFAAS_KEY_FILE", plain["RFAAS_KEY_FILE"])
    with pytest.raises(rfaas.Error, match=r"the caller runs Python 3\.\d+, but .* is Python 3\.7 "):
        rfaas.Executor(1, cluster=plain["RFAAS_RESOURCE_MANAGER"], python=other)
