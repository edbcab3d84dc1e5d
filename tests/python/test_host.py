"""The library as a guest: within the memory, address space and libraries of its process."""

import ctypes.util
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from harness import BUILD, PROGRAM_ENVIRONMENT, Store, tool
from test_operations_at_scale import peak_anonymous_memory

pytestmark = pytest.mark.plain_only
MIB = 1 << 20


@pytest.fixture(scope="module")
def operands(tmp_path_factory):
    """A store, and queries of it with their values."""
    folder = tmp_path_factory.mktemp("host")
    rng = np.random.default_rng(0)
    a = rng.integers(0, 9, (600, 600)).astype("f8")
    q = scipy.sparse.random_array((30_000, 30_000), density=600_000 / 30_000**2, rng=rng).tocsr()
    scipy.sparse.save_npz(folder / "q.npz", q, compressed=False)
    tool("import", folder / "x.tdb", folder / "q.npz", "--as", "q")
    with Store(folder / "x.tdb") as store:
        store.put("a", a)
        store.commit()
    return folder / "x.tdb", {
        "sum(a @ a)": (a @ a).sum(),
        "sum(q[:2000] @ q[:, :999])": (q[:2000] @ q[:, :999]).sum(),
    }


def limited(size, *arguments):
    return subprocess.run(
        [BUILD / "tensordb", *arguments],
        env={**PROGRAM_ENVIRONMENT, "MALLOC_ARENA_MAX": "512"},  # as on 64 cores
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size)),
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


@pytest.mark.parametrize("threads", ["1", "64"])
def test_any_address_space_gives_the_answer_or_says_why_not(operands, threads):
    path, queries = operands
    for size in [*np.geomspace(24 * MIB, 3000 * MIB, 16).astype(int).tolist(), 4_400_000 << 10]:
        for text, expected in queries.items():
            done = limited(size, "query", path, text, "--threads", threads)
            if done.returncode and size < 256 * MIB:
                assert done.returncode > 0
                assert "ulimit -v" in done.stderr
            else:
                assert done.returncode == 0, (size, done.stderr)
                assert float(done.stdout) == pytest.approx(expected)


def python(program, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        cwd=Path(__file__).parent,
        env={**PROGRAM_ENVIRONMENT, **environment},
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
        check=True,
    ).stdout


CROWDED_OUT = """
import mmap, os, resource, sys
from harness import Store
from tensordb import Error

for left in [0, 1, 3, 10, 30, 100, 130, 200, 300, 330, 400, 520, 600, 1100]:
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        continue
    store = Store(sys.argv[1], threads=8)
    used = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (used + (left << 20), resource.RLIM_INFINITY))
    try:
        print(store.query("sum(a @ a)"), flush=True)
    except Error as error:
        print(type(error).__name__, error, flush=True)
    os._exit(0)
"""


def test_address_space_that_the_program_takes_later(operands):
    path, queries = operands
    lines = python(CROWDED_OUT, path).splitlines()
    failures = [line for line in lines if line != str(queries["sum(a @ a)"])]
    assert 0 < len(failures) <= 4
    assert all(line.startswith("OutOfMemoryError") and "ulimit -v" in line for line in failures)


WITH_ITS_OWN_BLAS = """
import ctypes, sys, threading
from harness import Store

def multiply():
    with Store(sys.argv[1], threads=2) as store:
        for _ in range(3):
            store.query("sum(a @ a) + sum(q[:99] @ q[:, :99])")

if sys.argv[3] == "after":
    multiply()
blas = ctypes.CDLL(sys.argv[2])
seen = {blas.openblas_get_num_threads()}
if sys.argv[3] == "meanwhile":
    worker = threading.Thread(target=multiply)
    worker.start()
    while worker.is_alive():
        seen.add(blas.openblas_get_num_threads())
    seen.add(blas.openblas_get_num_threads())
print(seen, "graphblas" in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize("when", ["after", "meanwhile"])
def test_the_program_keeps_its_own_libraries_as_they_were(operands, tmp_path, when):
    arguments = operands[0], ctypes.util.find_library("openblas")
    untouched = python(WITH_ITS_OWN_BLAS, *arguments, "never")
    assert python(WITH_ITS_OWN_BLAS, *arguments, when, HOME=str(tmp_path)) == untouched
    assert not list(tmp_path.iterdir())


FORKING = """
import os, sys, threading
from harness import Store

def multiply(path, going):
    with Store(path, threads=2) as store:
        store.run("a = ones((300, 300)) + 1")
        while store.query("sum(a @ a)") == 4 * 300**3:
            if not going():
                return True

done = threading.Event()
threading.Thread(target=multiply, args=(sys.argv[1], lambda: not done.is_set())).start()
while "libopenblas" not in open("/proc/self/maps").read():
    pass
for turn in range(10):
    if not (child := os.fork()):
        os._exit(not multiply(f"{sys.argv[1]}{turn}", lambda: False))
    print(os.waitpid(child, 0)[1])
done.set()
"""


def test_a_child_forked_during_a_product_can_multiply(tmp_path):
    assert python(FORKING, tmp_path / "f.tdb").split() == ["0"] * 10


@pytest.mark.parametrize(("threads", "budget"), [(64, 256), (64, 16)])
def test_many_threads_stay_within_the_budget(operands, tmp_path, monkeypatch, threads, budget):
    """What each statement leaves on each thread is still there in the next."""
    monkeypatch.setitem(PROGRAM_ENVIRONMENT, "MALLOC_ARENA_MAX", "512")  # as on 64 cores
    path = tmp_path / "x.tdb"
    path.write_bytes(operands[0].read_bytes())
    statements = f"""
        noise = uniform(0, 1, ({10 * budget}, 6000))
        steps = arange({60_000 * budget}) // 700 % 1000
        product = noise[:, :200] @ noise[:100, :2000].reshape(200, -1)
        square = q[:{100 * budget}] @ q
    """
    options = "--threads", str(threads), "--memory", str(budget * MIB)
    assert peak_anonymous_memory("exec", path, statements, *options) < (budget + 64) * MIB
