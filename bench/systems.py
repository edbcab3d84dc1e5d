"""tensordb, its peers as a competent user would set them up, and the references in memory.

Every row starts from closed files, and every write is timed until it is synced. Every system runs
the same formula, in NumPy's syntax.
"""

import os
import re
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import blosc2
import dask.array as da
import h5py
import hdf5plugin
import numpy as np
import scipy.sparse
import tensordb
import tensorstore
import tiledb
import zarr
from workloads import Row, operands_of

try:
    import icechunk
except ImportError:  # it needs Python 3.12
    icechunk = None

CHUNKS = (16, 128, 128)
DASK_CHUNKS = (32, 256, 512)  # several stored chunks to a task, and still in cache


def sync(path: Path) -> None:
    """A folder of many files is synced fastest along with its whole file system."""
    if path.is_dir():
        os.sync()
    else:
        with path.open("rb") as file:
            os.fsync(file.fileno())


class System:
    name: str
    library: Any = np  # where a formula's functions come from
    can_load = True  # to read a formula's operands whole, for NumPy, which may be faster

    def __init__(self, folder: Path, data: dict[str, Any]) -> None:
        self.folder, self.data, self.arrays = folder, data, dict[str, Any]()
        self.main = next(iter(data))
        self.shape = data[self.main].shape
        self.rank = len(self.shape)
        self.margin = (8, 64, 64) if self.rank == 3 else (0, 0)
        self.loads = False
        folder.mkdir()

    def enters(self, row: Row) -> bool:
        return True

    def path(self, name: str) -> Path:
        return self.folder / name

    def open(self, name: str) -> Any:
        raise NotImplementedError

    def array(self, name: str) -> Any:
        if name not in self.arrays:
            self.arrays[name] = self.open(name)
        return self.arrays[name]

    def close_files(self) -> None:
        self.arrays.clear()

    def discard(self, name: str) -> None:
        self.close_files()
        for path in self.folder.glob(f"{name}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def size(self, name: str) -> int:
        path = self.path(name)
        return sum(p.stat().st_size for p in [path, *path.rglob("*")] if p.is_file())

    def ingest(self, name: str) -> None:
        raise NotImplementedError

    def operand(self, name: str) -> Any:
        return self.array(name)

    def evaluate(self, text: str) -> Any:
        library = np if self.loads else self.library
        names = {f: getattr(library, f) for f in ("sin", "cos", "count_nonzero", "where")}
        for name in operands_of(text):
            names[name] = self.array(name)[:, :, :] if self.loads else self.operand(name)
        return eval(text, names)

    def read(self, index: tuple) -> Any:
        return self.array(self.main)[index]

    def compute(self, text: str) -> Any:
        return self.evaluate(text)

    def anomaly(self, index: tuple) -> Any:
        return self.array("c")[index]

    def remove(self) -> None:
        self.close_files()
        shutil.rmtree(self.folder)


class InMemory(System):
    name = "NumPy or SciPy in RAM"

    def ingest(self, name: str) -> None:
        self.array(name)

    def open(self, name: str) -> Any:
        x = self.data[name]
        return x.tocsr() if scipy.sparse.issparse(x) else x

    def read(self, index: tuple) -> Any:
        return super().read(index).copy()


class Exact:
    """The source of right answers: the arrays in memory, with sums taken in float64."""

    def __init__(self, system: InMemory) -> None:
        self.system = system

    def __getattr__(self, name: str) -> Any:
        return getattr(self.system, name)

    def compute(self, text: str) -> Any:
        if "s" in self.system.arrays:
            return eval(text, {name: x.astype("f8") for name, x in self.system.arrays.items()})
        for method in ("sum", "mean", "std"):
            text = text.replace(f".{method}(", f".{method}(dtype='f8', ")
        return self.system.evaluate(text)


class Tensordb(System):
    name, can_load = "tensordb", False

    def __init__(self, folder: Path, data: dict[str, Any]) -> None:
        super().__init__(folder, data)
        self.sizes: dict[str, int] = {}

    @cached_property
    def db(self) -> Any:
        return tensordb.open(self.path("store"))

    def open(self, name: str) -> Any:
        return self.db[name]

    def close_files(self) -> None:
        super().close_files()
        if "db" in vars(self):
            vars(self).pop("db").close()

    def discard(self, name: str) -> None:
        if name == self.main:
            super().discard("store")
        elif name in self.db:
            del self.db[name]

    def ingest(self, name: str) -> None:
        before = super().size("store")
        self.db[name] = self.data[name]
        self.sizes[name] = super().size("store") - before

    def size(self, name: str) -> int:
        return self.sizes[name]

    def read(self, index: tuple) -> Any:
        return super().read(index).compute()

    def compute(self, text: str) -> Any:
        with self.db.read() as tx:
            x = tx.query(text)
            return np.asarray(x.todense() if x.sparse else x)

    def update(self, index: tuple, value: float) -> None:
        self.array("a")[index] = value

    def store_anomaly(self) -> None:
        with self.db.write() as tx:
            tx.exec("c = a - mean(a, axis=0)")

    def anomaly(self, index: tuple) -> Any:
        return super().anomaly(index).compute()


class Blosc2(System):
    name, library = "Blosc2", blosc2
    settings: dict[str, Any] = {}

    def ingest(self, name: str) -> None:
        blosc2.asarray(self.data[name], urlpath=str(self.path(name)), **self.settings)
        sync(self.path(name))

    def open(self, name: str) -> Any:
        return blosc2.open(str(self.path(name)), mode="r", mmap_mode="r")  # its fastest to read

    def compute(self, text: str) -> Any:
        if not self.loads:  # its count_nonzero takes about 40 times as long
            text = re.sub(r"count_nonzero(\(.*\))", r"where(\1, 1, 0).sum()", text)
        return self.evaluate(text)

    def update(self, index: tuple, value: float) -> None:
        if "a" not in self.arrays:
            self.arrays["a"] = blosc2.open(str(self.path("a")), mode="a")
        self.arrays["a"][index] = value
        sync(self.path("a"))

    def store_anomaly(self) -> None:
        a = self.array("a")
        if self.loads:
            a = a[:, :, :]
            a -= a.mean(axis=0)
            blosc2.asarray(a, urlpath=str(self.path("c")), **self.settings)
        else:
            (a - a.mean(axis=0)).compute(urlpath=str(self.path("c")), **self.settings)
        sync(self.path("c"))


class Blosc2Zstandard(Blosc2):
    name = "Blosc2, Zstandard 1"
    settings = {"cparams": {"codec": blosc2.Codec.ZSTD, "clevel": 1}}


class Blosc2Lz4(Blosc2):
    name = "Blosc2, LZ4"
    settings = {"cparams": {"codec": blosc2.Codec.LZ4, "clevel": 5}}


class WithDask(System):
    """A store of chunks that leaves computing to Dask."""

    library = da

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        raise NotImplementedError

    def flush(self, name: str) -> None:
        sync(self.path(name))

    def write(self, name: str, values: Any) -> None:
        array = self.arrays[name] = self.create(name, values.shape, values.dtype)
        if isinstance(values, da.Array):
            da.store(values, array, lock=False)
        else:
            array[:, :, :] = values
        self.flush(name)

    def ingest(self, name: str) -> None:
        self.write(name, self.data[name])

    def operand(self, name: str) -> Any:
        meta = np.empty((0, 0, 0), self.data[name].dtype)
        return da.from_array(self.array(name), DASK_CHUNKS, name=False, meta=meta, asarray=True)

    def compute(self, text: str) -> Any:
        return self.evaluate(text) if self.loads else self.evaluate(text).compute()

    def update(self, index: tuple, value: float) -> None:
        self.array("a")[tuple(slice(i, i + 1) for i in index)] = np.full((1, 1, 1), value, "f4")
        self.flush("a")

    def store_anomaly(self) -> None:
        a = self.array("a")[:, :, :] if self.loads else self.operand("a")
        a -= np.asarray(a.mean(axis=0))
        self.write("c", a)


class Zarr(WithDask):
    name = "Zarr"

    def store(self, name: str) -> Any:
        return self.path(name)

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        codec = zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
        return zarr.create_array(
            self.store(name), shape=shape, dtype=dtype, chunks=CHUNKS, compressors=codec
        )

    def open(self, name: str) -> Any:
        return zarr.open_array(self.store(name))


class Icechunk(Zarr):
    """A repository for each tensor. It reads through Zarr, so it enters only rows that commit."""

    name, can_load = "Icechunk", False

    def __init__(self, folder: Path, data: dict[str, Any]) -> None:
        super().__init__(folder, data)
        icechunk.set_logs_filter("error")
        self.repositories: dict[str, Any] = {}
        self.sessions: dict[str, Any] = {}

    def enters(self, row: Row) -> bool:
        return row.writes

    def store(self, name: str) -> Any:
        if name not in self.repositories:
            storage = icechunk.local_filesystem_storage(str(self.path(name)))
            self.repositories[name] = icechunk.Repository.open_or_create(storage)
        self.sessions[name] = self.repositories[name].writable_session("main")
        return self.sessions[name].store

    def flush(self, name: str) -> None:
        self.sessions.pop(name).commit("write")
        del self.arrays[name]
        super().flush(name)

    def close_files(self) -> None:
        super().close_files()
        self.repositories.clear()


class Sliceable:
    """Gives an array of another library the indexing that NumPy and Dask expect."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, get: Any, put: Any) -> None:
        self.shape, self.dtype, self.ndim, self.get, self.put = shape, dtype, len(shape), get, put

    def __getitem__(self, index: tuple) -> Any:
        return self.get(index)

    def __setitem__(self, index: tuple, values: np.ndarray) -> None:
        self.put(index, values)


class TensorStore(WithDask):
    name = "TensorStore"

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        compressor = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1}
        metadata = {"compressor": compressor, "chunks": CHUNKS}
        return self.open(name, metadata, create=True, shape=shape, dtype=dtype)

    def open(self, name: str, metadata: dict[str, Any] | None = None, **options: Any) -> Any:
        kvstore = {"driver": "file", "path": str(self.path(name))}
        spec = {"driver": "zarr", "kvstore": kvstore, "metadata": metadata or {}}
        array = tensorstore.open(spec, **options).result()
        return Sliceable(
            array.shape,
            array.dtype.numpy_dtype,
            lambda index: array[index].read().result(),
            lambda index, values: (
                array[index].write(values, can_reference_source_data_indefinitely=True).result()
            ),
        )

    def flush(self, name: str) -> None:
        """It syncs each file itself."""


class H5py(WithDask):
    name = "h5py"

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        codec = hdf5plugin.Blosc(cname="zstd", clevel=1, shuffle=hdf5plugin.Blosc.SHUFFLE)
        return h5py.File(self.path(name), "w").create_dataset(
            "x", shape, dtype, chunks=CHUNKS, **codec
        )

    def open(self, name: str) -> Any:
        return h5py.File(self.path(name), "r+")["x"]

    def close_files(self) -> None:
        for array in self.arrays.values():
            array.file.close()
        super().close_files()

    def flush(self, name: str) -> None:
        self.arrays[name].file.flush()
        sync(self.path(name))


def tiledb_filters() -> Any:
    return tiledb.FilterList([tiledb.ByteShuffleFilter(), tiledb.ZstdFilter(level=1)])


class TileDB(WithDask):
    name = "TileDB"

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        dims = [
            tiledb.Dim(f"d{axis}", (0, length - 1), min(tile, length), dtype=np.int64)
            for axis, (length, tile) in enumerate(zip(shape, CHUNKS))
        ]
        attribute = tiledb.Attr("", dtype=dtype, filters=tiledb_filters())
        schema = tiledb.ArraySchema(tiledb.Domain(dims), [attribute])
        tiledb.Array.create(str(self.path(name)), schema)
        return self.open(name)

    def open(self, name: str) -> Any:
        uri = str(self.path(name))
        reader = [tiledb.open(uri)]

        def put(index: tuple, values: np.ndarray) -> None:
            with tiledb.open(uri, "w") as writer:
                writer[index] = values
            reader.clear()

        def get(index: tuple) -> Any:
            if not reader:
                reader.append(tiledb.open(uri))
            return reader[0][index]

        return Sliceable(reader[0].shape, reader[0].dtype, get, put)

    def flush(self, name: str) -> None:
        """It syncs each file itself."""


class SciPy(System):
    """An uncompressed .npz, which is loaded whole for each question."""

    name, can_load = "SciPy", False

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    def ingest(self, name: str) -> None:
        if name == "s":
            scipy.sparse.save_npz(self.path(name), self.data[name].tocsr(), compressed=False)
            sync(self.path(name))

    def load(self) -> Any:
        return scipy.sparse.load_npz(self.path("s"))

    def operand(self, name: str) -> Any:
        return self.load() if name == "s" else self.data[name]

    def read(self, index: tuple) -> Any:
        return self.load()[index]


class SparseTileDB(SciPy):
    name = "TileDB"

    def path(self, name: str) -> Path:
        return self.folder / name

    def ingest(self, name: str) -> None:
        if name != "s":
            return
        s, uri = self.data["s"], str(self.path("s"))
        dims = [
            tiledb.Dim(dim, (0, length - 1), tile, dtype=np.int32, filters=tiledb_filters())
            for dim, length, tile in zip("rc", s.shape, (1, s.shape[1]))
        ]
        attribute = tiledb.Attr("v", dtype=s.dtype, filters=tiledb_filters())
        tiledb.Array.create(uri, tiledb.ArraySchema(tiledb.Domain(dims), [attribute], sparse=True))
        with tiledb.open(uri, "w") as writer:
            writer[s.row, s.col] = s.data

    def open(self, name: str) -> Any:
        return tiledb.open(str(self.path(name)))

    def read(self, index: tuple) -> Any:
        found = self.array("s")[index]
        cells = [found[dim] - (part.start or 0) for dim, part in zip("rc", index)]
        shape = [len(range(*part.indices(n))) for part, n in zip(index, self.shape)]
        return scipy.sparse.coo_array((found["v"], cells), shape=shape)

    def load(self) -> Any:
        return self.read((slice(None), slice(None)))


DENSE_PEERS = [Blosc2Lz4, Blosc2Zstandard, H5py, TensorStore, Blosc2, Zarr, TileDB]
DENSE_PEERS += [Icechunk] if icechunk else []
SPARSE_PEERS = [SciPy, SparseTileDB]
