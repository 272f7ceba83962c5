"""Fixtures for all of the Python tests."""

import os

import pytest
import rfaas
from support import Gate

os.environ.pop("RFAAS_RESOURCE_MANAGER", None)


@pytest.fixture(scope="module")
def pool():
    with rfaas.Executor(2) as executor:
        yield executor


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
