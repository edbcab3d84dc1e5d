"""tensordb, its peers as a competent user would set them up, and the references in memory.

Every write is timed until it is synced. Every system runs the same formula, in NumPy's syntax.
"""

import os
import re
import shutil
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

    def __init__(self, folder: Path, data: dict[str, Any]) -> None:
        self.folder, self.data, self.arrays = folder, data, dict[str, Any]()
        self.main = next(iter(data))
        self.shape = data[self.main].shape
        self.rank = len(self.shape)
        self.margin = (8, 64, 64) if self.rank == 3 else (0, 0)
        folder.mkdir()

    def path(self, name: str) -> Path:
        return self.folder / name

    def discard(self, name: str) -> None:
        self.arrays.pop(name, None)
        for path in self.folder.glob(f"{name}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def size(self, name: str) -> int:
        path = self.path(name)
        return sum(p.stat().st_size for p in [path, *path.rglob("*")] if p.is_file())

    def ingest(self, name: str) -> None:
        raise NotImplementedError

    def operands(self) -> dict[str, Any]:
        return self.arrays

    def evaluate(self, text: str) -> Any:
        functions = {f: getattr(self.library, f) for f in ("sin", "cos", "count_nonzero", "where")}
        return eval(text, functions, self.operands())

    def read(self, index: tuple) -> Any:
        return self.arrays[self.main][index]

    def compute(self, text: str) -> Any:
        return self.evaluate(text)

    def close(self) -> None:
        self.arrays.clear()
        shutil.rmtree(self.folder)


class InMemory(System):
    name = "NumPy or SciPy in RAM"

    def ingest(self, name: str) -> None:
        x = self.data[name]
        self.arrays[name] = x.tocsr() if scipy.sparse.issparse(x) else x

    def read(self, index: tuple) -> Any:
        return self.arrays[self.main][index].copy()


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
    name = "tensordb"

    def __init__(self, folder: Path, data: dict[str, Any]) -> None:
        super().__init__(folder, data)
        self.db: Any = None

    def discard(self, name: str) -> None:
        if name == self.main and self.db:
            self.db.close()
            super().discard("store")
            self.db = None
        elif self.db and name in self.db:
            del self.db[name]

    def ingest(self, name: str) -> None:
        self.db = self.db or tensordb.open(self.path("store"))
        before = super().size("store")
        self.db[name] = self.data[name]
        self.arrays[name] = super().size("store") - before

    def size(self, name: str) -> int:
        return int(self.arrays[name])

    def read(self, index: tuple) -> Any:
        return self.db[self.main][index].compute()

    def compute(self, text: str) -> Any:
        with self.db.read() as tx:
            x = tx.query(text)
            return np.asarray(x.todense() if x.sparse else x)

    def update(self, index: tuple, value: float) -> None:
        self.db["a"][index] = value

    def store_anomaly(self) -> None:
        with self.db.write() as tx:
            tx.exec("c = a - mean(a, axis=0)")

    def anomaly(self, index: tuple) -> Any:
        return self.db["c"][index].compute()

    def close(self) -> None:
        self.db.close()
        super().close()


class Blosc2(System):
    name, library = "Blosc2", blosc2
    settings: dict[str, Any] = {}

    def ingest(self, name: str) -> None:
        path = self.path(name)
        self.arrays[name] = blosc2.asarray(self.data[name], urlpath=str(path), **self.settings)
        sync(path)

    def operands(self) -> dict[str, Any]:
        if self.arrays["a"].schunk.mode != "r":  # mapped files are its fastest to read
            for name in self.arrays:
                self.arrays[name] = blosc2.open(str(self.path(name)), mode="r", mmap_mode="r")
        return self.arrays

    def read(self, index: tuple) -> Any:
        return self.operands()["a"][index]

    def compute(self, text: str) -> Any:
        # Its count_nonzero takes about 40 times as long.
        return self.evaluate(re.sub(r"count_nonzero(\(.*\))", r"where(\1, 1, 0).sum()", text))

    def update(self, index: tuple, value: float) -> None:
        if self.arrays["a"].schunk.mode == "r":
            self.arrays["a"] = blosc2.open(str(self.path("a")), mode="a")
        self.arrays["a"][index] = value
        sync(self.path("a"))

    def store_anomaly(self) -> None:
        a = self.operands()["a"]
        (a - a.mean(axis=0)).compute(urlpath=str(self.path("c")), **self.settings)
        sync(self.path("c"))

    def anomaly(self, index: tuple) -> Any:
        return blosc2.open(str(self.path("c")), mode="r")[index]


class Blosc2Fast(Blosc2):
    name = "Blosc2, Zstandard 1"
    settings = {"cparams": {"codec": blosc2.Codec.ZSTD, "clevel": 1}}


class WithDask(System):
    """A store of chunks that leaves computing to Dask."""

    library = da

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        raise NotImplementedError

    def flush(self, name: str) -> None:
        sync(self.path(name))

    def ingest(self, name: str) -> None:
        values = self.data[name]
        self.arrays[name] = self.create(name, values.shape, values.dtype)
        self.arrays[name][:, :, :] = values
        self.flush(name)

    def operands(self) -> dict[str, Any]:
        meta = {
            name: np.empty((0, 0, 0), self.data.get(name, self.data["a"]).dtype)
            for name in self.arrays
        }
        return {
            name: da.from_array(array, DASK_CHUNKS, name=False, meta=meta[name], asarray=True)
            for name, array in self.arrays.items()
        }

    def compute(self, text: str) -> Any:
        return self.evaluate(text).compute()

    def update(self, index: tuple, value: float) -> None:
        self.arrays["a"][tuple(slice(i, i + 1) for i in index)] = np.full((1, 1, 1), value, "f4")
        self.flush("a")

    def store_anomaly(self) -> None:
        a = self.operands()["a"]
        self.arrays["c"] = self.create("c", a.shape, a.dtype)
        da.store(a - a.mean(axis=0).compute(), self.arrays["c"], lock=False)
        self.flush("c")

    def anomaly(self, index: tuple) -> Any:
        return self.arrays["c"][index]


class Zarr(WithDask):
    name = "Zarr"

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        codec = zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
        return zarr.create_array(
            self.path(name), shape=shape, dtype=dtype, chunks=CHUNKS, compressors=codec
        )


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
        spec = {
            "driver": "zarr",
            "kvstore": {"driver": "file", "path": str(self.path(name))},
            "metadata": {"compressor": compressor, "chunks": CHUNKS},
        }
        array = tensorstore.open(spec, create=True, shape=shape, dtype=dtype).result()
        return Sliceable(
            shape,
            dtype,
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

    def discard(self, name: str) -> None:
        if name in self.arrays:
            self.arrays[name].file.close()
        super().discard(name)

    def flush(self, name: str) -> None:
        self.arrays[name].file.flush()
        sync(self.path(name))


def tiledb_filters() -> Any:
    return tiledb.FilterList([tiledb.ByteShuffleFilter(), tiledb.ZstdFilter(level=1)])


class TileDB(WithDask):
    name = "TileDB"

    def create(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        uri, reader = str(self.path(name)), []
        dims = [
            tiledb.Dim(f"d{axis}", (0, length - 1), min(tile, length), dtype=np.int64)
            for axis, (length, tile) in enumerate(zip(shape, CHUNKS))
        ]
        attribute = tiledb.Attr("", dtype=dtype, filters=tiledb_filters())
        tiledb.Array.create(uri, tiledb.ArraySchema(tiledb.Domain(dims), [attribute]))

        def put(index: tuple, values: np.ndarray) -> None:
            with tiledb.open(uri, "w") as writer:
                writer[index] = values
            reader.clear()

        def get(index: tuple) -> Any:
            if not reader:
                reader.append(tiledb.open(uri))
            return reader[0][index]

        return Sliceable(shape, dtype, get, put)

    def flush(self, name: str) -> None:
        """It syncs each file itself."""


class SciPy(System):
    """An uncompressed .npz, which is loaded whole for each question."""

    name = "SciPy"

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    def ingest(self, name: str) -> None:
        if name == "s":
            scipy.sparse.save_npz(self.path(name), self.data[name].tocsr(), compressed=False)
            sync(self.path(name))

    def load(self) -> Any:
        return scipy.sparse.load_npz(self.path("s"))

    def operands(self) -> dict[str, Any]:
        return {"s": self.load(), "x": self.data["x"]}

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
        self.arrays["s"] = tiledb.open(uri)

    def read(self, index: tuple) -> Any:
        found = self.arrays["s"][index]
        cells = [found[dim] - (part.start or 0) for dim, part in zip("rc", index)]
        shape = [len(range(*part.indices(n))) for part, n in zip(index, self.shape)]
        return scipy.sparse.coo_array((found["v"], cells), shape=shape)

    def load(self) -> Any:
        return self.read((slice(None), slice(None)))


DENSE_PEERS = [Blosc2Fast, Blosc2, TensorStore, H5py, Zarr, TileDB]
SPARSE_PEERS = [SciPy, SparseTileDB]
