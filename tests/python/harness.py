"""The build that is tested: its Python package, which this makes importable, and its tool."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from oracle import assert_agrees, widest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSORDB_BUILD", ROOT / "build")).resolve()
DATA = ROOT.parent / "shared" / "data"
sys.path.insert(0, str(BUILD / "python"))

import tensordb  # noqa: E402

# A shell's background jobs ignore Ctrl-C, and so would the programs that tests send it to.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Programs link the sanitizers themselves, and unlike Python they are checked for leaks.
PROGRAM_ENVIRONMENT = {
    name: value.replace("detect_leaks=0", "detect_leaks=1")
    for name, value in os.environ.items()
    if name != "LD_PRELOAD"
}

NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
DTYPES = [
    np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    for name in [*NAMES.split(), "complex64", "complex128"]
]


class Store:
    """A store with one transaction always open, `tx`, that is spoken to in the language."""

    def __init__(self, path, *, writes=True, threads=0, memory=0):
        self.db = tensordb.open(path, threads=threads, memory=memory)
        self.memory = memory
        self._begin = self.db.write if writes else self.db.read
        self.tx = self._begin()

    def commit(self):
        try:
            self.tx.commit()
        finally:
            self.tx = self._begin()

    def abort(self):
        self.tx.abort()
        self.tx = self._begin()

    def close(self):
        self.tx.abort()
        self.db.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def put(self, name, values, chunks=None, sparse=False, fill=0):
        layout = {"sparse": True, "fill": fill} if sparse else {"chunks": chunks or None}
        self.tx.store(name, np.asarray(values), **layout)

    def run(self, statements):
        self.tx.exec(statements)

    def query(self, text):
        """The value as a dense array."""
        return np.asarray(self.tx.query(text))

    def query_committed(self, text):
        """The value from a reader, twice: the second time from what its nodes remember."""
        with self.db.read() as reader:
            x = reader.query(text)
            return np.asarray(x), np.asarray(x)

    def is_sparse(self, text):
        return self.tx.query(text).sparse

    def printed(self, text, json=False):
        """What the tool prints, which may also be a shape or an attribute. It commits first."""
        if self.tx.writable:
            self.commit()
        options = ["--json"] * json + [f"--memory={self.memory}"] * bool(self.memory)
        return tool("query", *options, "--", self.db.path, text).stdout.removesuffix("\n")


def tool(*args, status=0, **options):
    """Run the tool, check its exit status, and return the finished process."""
    options.setdefault("text", not isinstance(options.get("input"), bytes))
    options["env"] = {**PROGRAM_ENVIRONMENT, **options.get("env", {})}
    command = [BUILD / "tensordb", *map(str, args)]
    done = subprocess.run(command, capture_output=True, timeout=300, check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def same_bits(a, b):
    a, b = np.asarray(a), np.asarray(b)
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def assert_matches(got, expected, ulps=0, scale=None):
    """As `assert_agrees`, but a zero may have either sign."""
    if ulps:
        assert_agrees(got, expected, ulps, scale)
        return
    expected = np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(widest(got), widest(expected))
