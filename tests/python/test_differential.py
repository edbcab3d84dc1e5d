"""A short run of random programs on each instruction set. See random_programs.py for a long one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run_on(isa, *arguments):
    environment = {**os.environ, "TENSORDB_ISA": isa}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]


@pytest.mark.parametrize(("isa", "first_seed"), [("best", 0), ("portable", 10_000)])
def test_random_programs_agree_with_numpy(isa, first_seed):
    run_on(isa, HERE / "random_programs.py", str(first_seed), "1400")


@pytest.mark.plain_only
def test_the_portable_kernels_on_every_dtype():
    run_on("portable", "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "test_elementwise.py")
