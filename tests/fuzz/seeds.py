"""The first inputs of each target. Files are written by their formats' own libraries.

python tests/fuzz/seeds.py                  lists the targets
python tests/fuzz/seeds.py TARGET FOLDER    writes the seeds of one
"""

import gzip
import io
import itertools
import json
import re
import struct
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import anndata
import h5py
import numcodecs
import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from zarr import codecs

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests" / "python"))

import format_reader  # noqa: E402

NUMBERS = np.arange(15).reshape(5, 3)
WORDS = np.array([["é", ""], ["ab", "c"]])
BARE_INDEX = {"index_codecs": [codecs.BytesCodec()]}
INNER = codecs.ShardingCodec(chunk_shape=(1, 2), **BARE_INDEX)
OUTER = codecs.ShardingCodec(
    chunk_shape=(2, 2), codecs=[INNER], index_location="start", **BARE_INDEX
)
MARKS = {"_ARRAY_DIMENSIONS": ["y", "x"], "scale_factor": 0.5, "deep": {"a": [1, None]}}
FILTERS = [
    numcodecs.FixedScaleOffset(1, 2, "<f8", "<i2"),
    numcodecs.Delta("<i2"),
    numcodecs.Shuffle(2),
]
COMPRESSORS = "Blosc Zstd GZip Zlib LZ4 BZ2 LZMA CRC32".split()

ZARR_ARRAYS = [
    (3, NUMBERS.astype("u1"), {"serializer": OUTER}),
    (3, NUMBERS.astype("c8"), {"filters": codecs.TransposeCodec(order=(1, 0)), "shards": (8, 2)}),
    (
        3,
        NUMBERS.astype("f4"),
        {"dimension_names": ["y", "x"], "attributes": {"_FillValue": "AAAAAAAA+H8="}},
    ),
    (2, NUMBERS.astype(">i2"), {"order": "F", "attributes": MARKS}),
    (2, NUMBERS.astype("f8"), {"filters": FILTERS}),
    (2, NUMBERS > 3, {"filters": numcodecs.PackBits()}),
    *((2, NUMBERS, {"compressors": getattr(numcodecs, name)()}) for name in COMPRESSORS),
    *(
        (version, values, {})
        for version in (2, 3)
        for values in (
            WORDS,
            WORDS.astype("T"),
            NUMBERS.astype("S2"),
            NUMBERS.astype("M8[M]"),
            NUMBERS.astype("m8[10s]"),
            NUMBERS.astype([("n", "i2"), ("s", "U2")]),
        )
    ),
]


ARRAYS = [
    NUMBERS,
    np.sin(NUMBERS).astype("f4"),
    NUMBERS > 3,
    NUMBERS.astype("u1"),
    NUMBERS.astype("c8"),
    np.array(7.5),
]
COUNTS = scipy.sparse.csr_array(NUMBERS % 4 // 2)


def in_memory(write, *args, **options):
    write(out := io.BytesIO(), *args, **options)
    return out.getvalue()


def on_disk(write, name, **options):
    """The bytes of a file, or those of a folder in the form that folder.c reads."""
    with tempfile.TemporaryDirectory() as scratch:
        write(path := Path(scratch, name), **options)
        if path.is_file():
            return path.read_bytes()
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return packed({str(file.relative_to(path)): file.read_bytes() for file in files})


def packed(objects):
    parts = []
    for key, data in objects.items():
        if key.endswith((".json", ".zarray", ".zattrs", ".zgroup")):
            data = json.dumps(json.loads(data), separators=(",", ":")).encode()
        parts.append(b"%s\n%s\n~~\n" % (key.encode(), data))
    return b"".join(parts)


def climate():
    time = ("time", np.arange(5), {"units": "days since 2000-02-27", "calendar": "noleap"})
    marks = {"scale_factor": 0.5, "add_offset": 9.0, "_FillValue": 3, "valid_range": [0, 12]}
    sst = (("time", "x"), NUMBERS.astype("i2"), marks)
    return xr.Dataset({"sst": sst}, {"time": time, "x": ["a", "b", "c"]}, {"title": "sea"})


def cells():
    obs = {"kind": pd.Categorical([*"aba", None, "b"]), "n": pd.array([1, None, 3, 4, 5], "Int16")}
    return anndata.AnnData(COUNTS, pd.DataFrame(obs, [*"vwxyz"]), uns={"k": {"n": 3}})


# ---- Files ----


def npy():
    for values in *ARRAYS, WORDS, NUMBERS.astype("S2"), np.asfortranarray(NUMBERS.astype(">i2")):
        yield in_memory(np.save, values)
    yield in_memory(np.lib.format.write_array, NUMBERS, (3, 0))
    yield gzip.compress(in_memory(np.save, NUMBERS))


def npz():
    for save in np.savez, np.savez_compressed:
        yield in_memory(save, a=NUMBERS, words=WORDS)
    for layout in "csr", "csc", "coo", "bsr", "dia":
        yield in_memory(scipy.sparse.save_npz, COUNTS.asformat(layout), compressed=False)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for key, data in zarr_objects(2, NUMBERS, {}).items():
            archive.writestr(key, data)
    yield out.getvalue()


def safetensors_files():
    for values in ARRAYS:
        yield safetensors.numpy.save({"a": values, "b": NUMBERS[0]}, {"note": "é"})


def mtx():
    square = NUMBERS[:3] * 1.5
    for values in NUMBERS, square + square.T, square - square.T, square * 1j - square.T * 1j:
        yield in_memory(scipy.io.mmwrite, values, comment="dense")
        yield in_memory(scipy.io.mmwrite, scipy.sparse.coo_array(values))
    yield in_memory(scipy.io.mmwrite, COUNTS, field="pattern")


def tns():
    yield b"1 1 1 1.5\n2 3 1 -2e3\n"
    yield b"# counts\n1 2 7\n\n4 1 8\r\n1 2 1"


def csv():
    table = pd.DataFrame(NUMBERS / 4, [*"vwxyz"], ["a", 'b,"c"', "é"])
    yield table.to_csv().encode()
    yield table.to_csv(header=False, index=False).encode()
    yield table.to_csv(sep=";", decimal=",").encode("utf-16")
    yield table.assign(note=["x", None, "two\nlines", "y", "x"]).to_csv(sep="\t").encode()
    yield gzip.compress(table.to_csv().encode())
    yield b"Log 7\na,b\nm,s\n1,NA\n3,4\nTotal:,4\n"


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("g/a", data=NUMBERS, chunks=(2, 2), compression=1, shuffle=True)
        file.create_dataset("b", data=NUMBERS > 3, compression="lzf").attrs["k"] = [1.5, 2]
        file.update(t=WORDS.astype("O"), r=NUMBERS.astype([("n", "i2"), ("s", "S2")]))


def write_tenx(path):
    with h5py.File(path, "w") as file:
        group, genes = file.create_group("matrix"), np.array([*"abc"], "S")
        group.update(data=COUNTS.data, indices=COUNTS.indices, indptr=COUNTS.indptr, shape=(3, 5))
        group.update({"barcodes": np.array([*"vwxyz"], "S")})
        group.update({"features/name": genes, "features/id": genes})


def write_matlab(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        group = file.create_group("s")
        group.update(data=COUNTS.data, ir=COUNTS.indices, jc=COUNTS.indptr)
        group.attrs["MATLAB_sparse"] = np.uint64(3)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def hdf5():
    for write in write_hdf5, write_tenx, write_matlab, cells().write_h5ad:
        yield on_disk(write, "a.h5ad")
    for form in "NETCDF3_CLASSIC", "NETCDF4":
        yield on_disk(climate().to_netcdf, "a.nc", format=form)


def zarr_objects(version, values, options):
    store, options = {}, {"compressors": None, "chunks": (4, 2), **options}
    zarr.create_array(store, name="a", data=values, zarr_format=version, **options)
    return {key: buffer.to_bytes() for key, buffer in store.items()}


def folder():
    for row in ZARR_ARRAYS:
        yield packed(zarr_objects(*row))
    for version in 2, 3:
        yield on_disk(climate().to_zarr, "a.zarr", zarr_format=version, consolidated=False)
    yield on_disk(cells().write_zarr, "a.zarr")
    matrix, barcodes = in_memory(scipy.io.mmwrite, COUNTS.T), b"v\nw\nx\ny\nz\n"
    genes = b"G1\ta\r\nG2\tb\r\nG3\ta\r\n"
    features = genes.replace(b"\r", b"\tGene Expression\tchr1")
    yield packed({"matrix.mtx": matrix, "barcodes.tsv": barcodes, "genes.tsv": genes})
    files = {"matrix.mtx": matrix, "barcodes.tsv.gz": gzip.compress(barcodes)}
    yield packed(
        {f"GSM1_{key}": data for key, data in (files | {"features.tsv": features}).items()}
    )


# ---- Text ----

TEXTS = [
    """{"a": [1, -2.5e3, NaN, -Infinity, 18446744073709551615], "\\u00e9": {"b": null}}""",
    "time.sel(time=slice('2005-02', '2005-03-02T12:00:00.5+01:00'))",
    "a.sel(time='2005-03-01 06:00', method='nearest', tolerance='2 days')",
    "a.resample(time='QS-DEC').mean()",
    "a.groupby('time.season').max()",
    "einsum('...j,jk->k...', a, m)",
    "let u, v = nonzero(s); m[u, v] += 0x1f; assert sum(m) > 1_0, 'why' # so",
    "where(t == 'one', t, \"\\u00e9\\n\")",
]
UNITS = {
    "standard": "hours since 1582-10-04 23:59:59.5 -6:00",
    "360_day": "months since 2000-02-30",
    "julian": "seconds since -0001-1-1T0:0:0Z",
    "proleptic_gregorian": "nanoseconds since 1970-01-01 00:00:00 UTC",
}


def language():
    yield from (text.encode() for text in TEXTS)
    for calendar, units in UNITS.items():
        attrs = f"time.attrs['units'] = '{units}'; time.attrs['calendar'] = '{calendar}'"
        yield f"{attrs}; y = time.dt.dayofyear * (time >= '2000-03')".encode()


def phrases_of_the_manual():
    """They teach the fuzzer its words, though not all are in the language."""
    pages = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    for phrase in sorted(set(re.findall(r"`([^`\n]+)`", pages))):
        yield re.sub(r"\b[xyb]\b", "m", phrase).encode()


AWS_FILE = b"""
[default]
region = eu-west-1
aws_access_key_id=key
aws_secret_access_key = secret
services = own
; and its endpoint
[services own]
s3 =
  endpoint_url = http://127.0.0.1:9/
"""
REPLIES = [
    b'0HTTP/1.1 206 OK\nETag: "a"\nContent-Range: bytes 0-15/99\n\n01234567\n9abcdef',
    b"1HTTP/2 200\r\nlast-modified: today\r\ncontent-range: bytes 100-103/104\r\n\r\nabcd",
    b"2HTTP/1.1 200 OK\nx-amz-bucket-region: a\nx-amz-meta-tensordb-upload: b\n\n<UploadId>c<",
]


def remote():
    for url in b"https://host.invalid/a.tdb?key=1#b", b"s3://bucket/a b/c.tdb", b"S3://a.b/c":
        yield from (b"U" + url, b"U" + url + AWS_FILE)
    yield from (b"R" + reply for reply in REPLIES)
    for use, page in itertools.product(range(6), [0, 2, 3, 60]):
        yield b"P" + struct.pack("<BHHB", use, page, 12, 0)


def refusals():
    yield b"R0HTTP/1.1 503 Slow Down\n\n<Error><Code>RequestTimeout</Code></Error>"
    yield b"R0HTTP/1.1 200 OK\n\nall of it"


# ---- The store's own bytes. Each change is a mask of 0, which the fuzzer has only to alter. ----


class Collector(format_reader.Reader):
    """Keeps the first run that has each part of the format."""

    def __init__(self, path):
        super().__init__(path)
        self.runs = []

    def decode(self, data, dtype, count):
        encoded, known = data.rest, len(self.met)
        values = super().decode(data, dtype, count)
        if len(self.met) > known and dtype.kind != "b" and count <= 10_000:
            self.runs.append((dtype, count, encoded))
        return values


def codec():
    dtypes = [np.dtype(dtype) for dtype in format_reader.DTYPES[2:]]

    def head(dtype, count, spoil):
        return struct.pack("<BHBBHHHB", dtypes.index(dtype), count - 1, 32, 0, 0, 0, 0, spoil)

    for name in "format-1.gz", "format-2.gz":
        with tempfile.NamedTemporaryFile() as file:
            image = (ROOT / "tests" / "python" / "fixtures" / name).read_bytes()
            Path(file.name).write_bytes(gzip.decompress(image))
            (reader := Collector(file.name)).tensors()
        yield from (head(dtype, count, 0) + encoded for dtype, count, encoded in reader.runs)
    for dtype, count in itertools.product(dtypes, [300, 4203]):
        yield head(dtype, count, 0x80) + bytes(number * 7 % 11 for number in range(61))


def pages():
    for tensor, rank in enumerate([2, 2, 3, 2, 2]):
        for column in range(5):
            yield bytes([tensor]) + struct.pack("<HH", 2, 17) * rank + bytes([column, 1, 0, 0])


def parcel():
    for tensor, start, period in itertools.product(range(2), [0, 3], [10, 11]):
        yield bytes([tensor, *[start, 0] * 3, period, 0, 0, 20, 0, 1, 0, 0, 1])


def records():
    for tensor, uses, kinds in (0, range(6), 3), (2, range(6), 3), (3, range(2, 7), 5):
        yield from (bytes([tensor, use, use % kinds, 9, 0, kinds - 1, 4, 0]) for use in uses)


# A target that is no program is a format for import.c. The library must accept all of these.
SEEDS = {
    "codec": codec,
    "pages": pages,
    "parcel": parcel,
    "records": records,
    "language": language,
    "remote": remote,
    "folder": folder,
    "npy": npy,
    "npz": npz,
    "safetensors": safetensors_files,
    "mtx": mtx,
    "tns": tns,
    "csv": csv,
    "hdf5": hdf5,
}
OTHER_SEEDS = {"language": phrases_of_the_manual, "remote": refusals}


def write(target, corpus):
    with warnings.catch_warnings(action="ignore"):
        for kind, make in ("sound", SEEDS[target]), ("other", OTHER_SEEDS.get(target, list)):
            for number, data in enumerate(make()):
                Path(corpus, f"{kind}-{number}").write_bytes(data)


if __name__ == "__main__":
    write(*sys.argv[1:]) if sys.argv[1:] else print(*SEEDS, sep="\n")
