"""The manual's first example, after each way of installing. Each compiles the whole library."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import tensordb

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
EXAMPLE_OUTPUT = "[0.66666667 0.         4.        ]\n28.0\n"


def test_the_entry_point_names_the_xarray_engine():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    value = project["entry-points"]["xarray.backends"]["tensordb"]
    assert EntryPoint("tensordb", value, "xarray.backends").load() is tensordb.xarray.Backend


def test_the_example_needs_only_numpy(python):
    optional = {"scipy", "sparse", "dask", "xarray", "ml_dtypes"}
    process = python(f"{EXAMPLE}\nimport sys\nassert not {optional} & sys.modules.keys()")
    assert process.communicate(timeout=60)[0] == EXAMPLE_OUTPUT
    assert process.returncode == 0


@pytest.mark.skipif(not os.environ.get("TENSORDB_INSTALLS"), reason="set TENSORDB_INSTALLS=1")
@pytest.mark.parametrize("way", ["folder", "wheel", "git"])
def test_install(tmp_path, way):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    run(sys.executable, "-m", "venv", "venv")
    source = f"git+file://{ROOT}" if way == "git" else ROOT
    if way == "wheel":
        run("venv/bin/pip", "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("tensordb-*-abi3-*.whl")
    run("venv/bin/pip", "install", source)
    assert re.findall(r"^\w+", run("venv/bin/pip", "freeze"), re.M) == ["numpy", "tensordb"]
    assert run("venv/bin/python", "-c", EXAMPLE) == EXAMPLE_OUTPUT
    assert tensordb.__version__ in run("venv/bin/tensordb", "--version")
    assert list(tmp_path.glob("venv/lib/*/site-packages/tensordb/py.typed"))
