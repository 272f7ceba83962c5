"""Tries an installed wheel. try-wheel runs it beside copies of the manual's pages."""

import ssl
import subprocess
import sys
from pathlib import Path

import manual
import rfaas

package = Path(rfaas.__path__[0])
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
assert ssl.create_default_context(), "Python's own OpenSSL works beside the wheel's"

for program in "rfaas", "executor_manager", "resource_manager":
    assert rfaas.__version__ in subprocess.check_output([Path(sys.prefix, "bin", program), "--version"], text=True)

with rfaas.Executor(1, transport="tcp") as pool:
    assert pool.submit(lambda: sys.prefix).result() == sys.prefix
try:
    rfaas.Executor(1, transport="verbs")
    raise AssertionError("it has no rdma-core to use")
except rfaas.Error as error:
    assert error.code == "TransportUnavailable", error

for page in "README.md", "python.md":
    manual.follow(Path(page), Path.cwd(), package / "include", skip="joblib|dask|scipy")
print("the wheel works")
