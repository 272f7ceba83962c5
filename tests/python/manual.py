"""Runs the Python code of a page of the manual."""

import re
import subprocess
import sys


def follow(page, folder, include, skip=None):
    """Each Python block is a script, which must print what its comments after `print(...)` say.

    A C++ block that starts with `// NAME.cpp` and exports functions is first compiled to libNAME.so.
    """
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    scripts = [text for kind, text in blocks if kind == "python" and not (skip and re.search(skip, text))]
    assert scripts, f"{page} has no Python"
    for kind, text in blocks:
        name = re.match(r"// (\w+)\.cpp", text)
        if kind == "cpp" and name and any(f"lib{name[1]}.so" in script for script in scripts):
            (folder / f"{name[1]}.cpp").write_text(text)
            flags = ["-std=c++20", "-shared", "-fPIC", "-I", include]
            subprocess.run(["g++", *flags, f"{name[1]}.cpp", "-o", f"lib{name[1]}.so"], cwd=folder, check=True)
    for script in scripts:
        (folder / "example.py").write_text(script)
        printed = subprocess.check_output([sys.executable, "example.py"], cwd=folder, text=True).splitlines()
        expected = re.findall(r"print\(.*\) +# (.*)", script)
        assert expected and printed == expected, f"{script}\nprinted {printed}"
