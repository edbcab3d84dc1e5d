"""Drives the built library through its C interface, and the built tool as a process."""

import ctypes
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSORDB_BUILD", ROOT / "build")).resolve()
DATA = ROOT.parent / "shared" / "data"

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
STATUSES = (
    "OK EINVAL ENOTFOUND EEXIST ESHAPE ETYPE EINDEX ERANGE ESYNTAX EASSERT ESTALE EREADONLY "
    "EMISUSE EBUSY ECANCELED ELIMIT EFORMAT ECORRUPT ENOMEM EFULL EIO"
).split()

Pointer, Lengths = ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64)
TextFunction = ctypes.CFUNCTYPE(ctypes.c_bool, Pointer, ctypes.c_char_p)

lib = ctypes.CDLL(str(BUILD / "libtensordb.so"))
lib.tdb_errmsg.restype = ctypes.c_char_p
lib.tdb_expr_shape.restype = Lengths


class Expr(Pointer):
    """ctypes leaves a subclass of c_void_p unconverted, so that it can be passed on."""


for builder in ("query", "wrap", "tosparse", "constant"):
    if hasattr(lib, f"tdb_{builder}"):
        getattr(lib, f"tdb_{builder}").restype = Expr


class Options(ctypes.Structure):
    _fields_ = [
        ("create", ctypes.c_bool),
        ("read_only", ctypes.c_bool),
        ("threads", ctypes.c_int),
        ("memory", ctypes.c_size_t),
        ("timeout", ctypes.c_double),
        ("progress", Pointer),
        ("progress_context", Pointer),
        ("reserved", ctypes.c_uint64 * 8),
    ]


class Array(ctypes.Structure):
    _fields_ = [
        ("data", Pointer),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", Lengths),
        ("strides", Lengths),
    ]


class Error(Exception):
    def __init__(self, status):
        self.status = STATUSES[status]
        super().__init__(f"{self.status}: {lib.tdb_errmsg().decode(errors='replace')}")


def check(status):
    if status:
        raise Error(status)


def lengths(values):
    return (ctypes.c_int64 * max(len(values), 1))(*values)


def code_of(dtype):
    return DTYPES.index(dtype) + 1


class Store:
    """A store with one write transaction always open."""

    def __init__(self, path, *, writes=True, threads=0, memory=0):
        self.db, self.txn = Pointer(), Pointer()
        options = Options(create=True, threads=threads, memory=memory)
        check(lib.tdb_open(os.fsencode(path), ctypes.byref(options), ctypes.byref(self.db)))
        self.writes = writes
        self._begin()

    def _begin(self):
        check(lib.tdb_begin(self.db, int(self.writes), ctypes.byref(self.txn)))

    def commit(self):
        status = lib.tdb_commit(self.txn)
        self._begin()
        check(status)

    def abort(self):
        lib.tdb_abort(self.txn)
        self._begin()

    def close(self):
        lib.tdb_abort(self.txn)
        lib.tdb_close(self.db)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def put(self, name, values, chunks=None, sparse=False, fill=0):
        a = np.asarray(values)
        array = Array(a.ctypes.data, code_of(a.dtype), a.ndim, lengths(a.shape), lengths(a.strides))
        x = lib.tdb_wrap(self.txn, ctypes.byref(array))
        if sparse:
            fill = np.array(fill, a.dtype)
            value = lib.tdb_constant(self.txn, array.dtype, Pointer(fill.ctypes.data))
            x = lib.tdb_tosparse(x, value)
        check(lib.tdb_store(name.encode(), x, lengths(chunks) if chunks and not sparse else None))

    def run(self, statements):
        check(lib.tdb_exec(self.txn, statements.encode()))

    def expr(self, text, txn=None):
        x = lib.tdb_query(txn or self.txn, text.encode())
        check(lib.tdb_expr_status(x))
        return x

    def query(self, text):
        """The value as a dense array."""
        return self.read(self.expr(text))

    def query_committed(self, text):
        """The value from a reader, twice: the second time from what its nodes remember."""
        reader = Pointer()
        check(lib.tdb_begin(self.db, 0, ctypes.byref(reader)))
        try:
            x = self.expr(text, reader)
            return self.read(x), self.read(x)
        finally:
            lib.tdb_abort(reader)

    @staticmethod
    def read(x):
        shape = [lib.tdb_expr_shape(x)[axis] for axis in range(lib.tdb_expr_rank(x))]
        out = np.empty(shape, DTYPES[lib.tdb_expr_dtype(x) - 1])
        check(lib.tdb_read(x, Pointer(out.ctypes.data), ctypes.c_size_t(out.nbytes)))
        return out

    def is_sparse(self, text):
        return bool(lib.tdb_expr_sparse(self.expr(text)) & 0xFF)

    def printed(self, text, json=False):
        pieces = []
        collect = TextFunction(lambda _, piece: pieces.append(piece) is None)
        check(lib.tdb_print_query(self.txn, text.encode(), int(json), collect, None))
        return b"".join(pieces).decode()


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


def assert_matches(got, expected, ulps=0):
    """Equal shape and dtype, and equal values, floats to within `ulps` of the largest."""
    expected = np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
        return
    tolerance = ulps * float(ml_dtypes.finfo(got.dtype).eps)
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    got, expected = got.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)
