import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(os.environ.get("TENSORDB_BUILD", ROOT / "build")).resolve() / "python"
sys.path.insert(0, str(PACKAGE))

import doors  # noqa: E402
import tensordb  # noqa: E402


@pytest.fixture
def db(tmp_path):
    with tensordb.open(tmp_path / "test.tdb") as opened:
        yield opened


@pytest.fixture(params=["transaction", "store"])
def place(request, db):
    """A write transaction, and then the store itself."""
    if request.param == "store":
        yield db
    else:
        with db.write() as tx:
            yield tx


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes small arrays take the paths of large ones."""
    monkeypatch.setattr(tensordb._blocks, "BLOCK_BYTES", 4096)


@pytest.fixture
def ostia():
    path = ROOT.parent / "shared" / "data" / "netcdf" / "iris_ostia_monthly.nc"
    if not path.exists():
        pytest.skip(f"the public sample file is not at {path}")
    return path


@pytest.fixture
def labelled():
    path = ROOT.parent / "shared" / "data" / "labelled"
    if not path.is_dir():
        pytest.skip(f"the public sample files are not at {path}")
    return path


@pytest.fixture(params=[doors.Tool, doors.Python])
def door(request, db):
    """Imports into the store and exports from it, through the tool and then through Python."""
    return request.param(db)


@pytest.fixture
def python(tmp_path):
    """Starts a program in another interpreter, in the test's folder."""
    started = []

    def start(program):
        started.append(
            subprocess.Popen(
                [sys.executable, "-c", textwrap.dedent(program)],
                cwd=tmp_path,
                env={**os.environ, "PYTHONPATH": str(PACKAGE)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
