"""The manual's Python code does what it says."""

import manual
import pytest
from support import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_pages_code_prints_what_it_shows(page, tmp_path):
    manual.follow(ROOT / page, tmp_path, ROOT / "common/include")
