"""Each fuzz target runs its seeds, and the library takes those that are meant to be sound."""

import subprocess
import sys

import pytest
from harness import BUILD, PROGRAM_ENVIRONMENT, ROOT

sys.path.append(str(ROOT / "tests" / "fuzz"))

import seeds


@pytest.mark.parametrize("target", seeds.SEEDS)
def test_seeds(tmp_path, target):
    seeds.write(target, tmp_path)
    names = sorted(path.name for path in tmp_path.iterdir())
    program = target if (ROOT / "tests" / "fuzz" / f"{target}.c").exists() else "import"
    done = subprocess.run(
        [BUILD / "tests" / "fuzz" / f"replay_{program}", *names],
        cwd=tmp_path,
        env={**PROGRAM_ENVIRONMENT, "FUZZ_FORMAT": target},
        capture_output=True,
        errors="replace",
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    refused = [line for line in done.stdout.splitlines() if line.startswith("sound")]
    assert "sound-0" in names and not refused, "\n".join(refused)
