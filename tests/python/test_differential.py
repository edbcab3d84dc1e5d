"""A short run of random programs on each instruction set. See random_programs.py for a long one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run_on(isa, *arguments, skipped_rules=""):
    environment = {**os.environ, "TENSORDB_ISA": isa, "TENSORDB_SKIP_RULES": skipped_rules}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]


@pytest.mark.parametrize(
    ("isa", "skipped_rules", "first_seed", "count"),
    [("best", "", 0, 1200), ("portable", "", 10_000, 1200), ("best", "all", 0, 600)],
)
def test_random_programs_agree_with_numpy(isa, skipped_rules, first_seed, count):
    arguments = HERE / "random_programs.py", str(first_seed), str(count)
    run_on(isa, *arguments, skipped_rules=skipped_rules)


@pytest.mark.plain_only
@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_variances_of_entries_on_narrower_kernels(isa):
    tests = f"{HERE / 'test_sparse.py'}::test_variances_of_many_outputs"
    run_on(isa, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests)


@pytest.mark.plain_only
def test_the_portable_kernels_on_every_dtype():
    run_on("portable", "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "test_elementwise.py")
