"""Importing Zarr arrays that zarr-python or the specification's rules wrote."""

import json
import os
import shutil
import struct
import zipfile

import numcodecs
import numpy as np
import pytest
import tensordb.xarray
import zarr
from doors import Refused, listed
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
SHAPE, CHUNKS = (11, 7, 5), (4, 3, 5)


@pytest.fixture(params=[2, 3])
def version(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


def cells(dtype="f4", shape=SHAPE):
    values = np.random.default_rng(0).integers(0, 100, shape)
    return (values * (1.25 - 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def write(path, values, version=3, chunks=CHUNKS, dtype=None, **options):
    dtype = dtype or values.dtype
    options |= {"shape": values.shape, "dtype": dtype, "chunks": chunks, "zarr_format": version}
    array = zarr.create_array(path, overwrite=True, **options)
    array[...] = values
    return array


def assert_imports(db, path, expected):
    expected = np.asarray(expected)
    db.import_file(path, "x", if_exists="replace")
    native = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.asarray(db["x"]), native, strict=True)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def zipped(folder, compression=zipfile.ZIP_STORED, wrapper=""):
    with zipfile.ZipFile(f"{folder}.zip", "w", compression) as archive:
        for file in folder.rglob("*"):
            archive.write(file, wrapper + str(file.relative_to(folder)))
    return folder.with_suffix(".zarr.zip")


def test_every_dtype_in_both_byte_orders(db, path, version):
    for code in "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split():
        for order, endian in ("<", "little"), (">", "big"):
            options = {"serializer": codecs.BytesCodec(endian=endian)} if version == 3 else {}
            write(path, cells(order + code, (5, 3)), version, (4, 3), **options)
            assert_imports(db, path, cells(code, (5, 3)))


@pytest.mark.parametrize(
    "compressor",
    [
        None,
        *(
            numcodecs.Blosc(name, 3, i % 3)
            for i, name in enumerate(numcodecs.blosc.list_compressors())
        ),
        numcodecs.Zstd(checksum=True),
        numcodecs.GZip(),
        numcodecs.Zlib(),
        numcodecs.LZ4(),
        numcodecs.BZ2(),
        numcodecs.LZMA(),
    ],
    ids=str,
)
def test_compressors_of_numbers_and_text(db, path, compressor):
    write(path, cells(), 2, compressors=compressor)
    assert_imports(db, path, cells())
    words = ["é" * 50_000, "", "b"]  # far longer than its compressed size suggests
    write(path, np.array(words, object), 2, (2,), str, compressors=compressor)
    db.import_file(path)
    assert listed(db["a"]) == words


@pytest.mark.parametrize(
    "dtype, filters",
    [
        ("<i4", [numcodecs.Delta("<i4", "<i1")]),
        (">f8", [numcodecs.Delta(">f8")]),
        ("<f8", [numcodecs.FixedScaleOffset(3, 7, "<f8", "<i2"), numcodecs.Delta("<i2")]),
        ("<f4", [numcodecs.FixedScaleOffset(0.1, 0.3, "<f4", "<f4")]),
        ("<f8", [numcodecs.Quantize(1, "<f8", "<f4")]),
        ("<f4", [numcodecs.BitRound(3)]),
        ("<i8", [numcodecs.AsType("<u1", "<i8")]),
        ("<f8", [numcodecs.Shuffle(8)]),
        ("|b1", [numcodecs.PackBits()]),
        ("<u2", [numcodecs.CRC32(), numcodecs.Adler32(location="end")]),
    ],
    ids=str,
)
def test_filters_give_what_numcodecs_gives(db, path, dtype, filters):
    array = write(path, cells(dtype, (50, 61)), 2, (37, 41), filters=filters)
    assert_imports(db, path, array[...])


SHARD = codecs.ShardingCodec
TURN = codecs.TransposeCodec(order=(2, 0, 1))
PLAIN = [codecs.BytesCodec(), codecs.ZstdCodec()]
LAYOUTS = {
    "blosc": {"compressors": codecs.BloscCodec(cname="lz4", shuffle="bitshuffle")},
    "gzip and crc32c": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "of numcodecs": {
        "filters": codecs.numcodecs.Delta(dtype="<f4"),
        "compressors": [codecs.numcodecs.Shuffle(), codecs.numcodecs.LZ4()],
    },
    "transposed twice": {"filters": [TURN, codecs.TransposeCodec(order=(0, 2, 1))]},
    "keys with dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "keys of version 2": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "shards": {"shards": (8, 6, 5)},
    "transposed in shards": {"shards": (8, 6, 5), "filters": TURN},
    "index first": {"shards": {"shape": (8, 6, 5), "index_location": "start"}},
    "compressed shards": {"serializer": SHARD(chunk_shape=(2, 3, 1))},
    "shards of shards": {
        "serializer": SHARD(
            chunk_shape=(2, 3, 5), codecs=[SHARD(chunk_shape=(1, 3, 1), codecs=PLAIN)]
        ),
        "compressors": None,
    },
    "version 2 by columns": {"version": 2, "order": "F"},
    "version 2 in folders": {"version": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_in_a_folder_and_in_archives(db, path, layout):
    values = cells()
    values[:4, 3:] = values[8:, :6] = 9  # chunks and a shard that are not written
    write(path, values, fill_value=9, **LAYOUTS[layout])
    assert_imports(db, path, values)
    assert_imports(db, zipped(path), values)
    assert_imports(db, zipped(path, zipfile.ZIP_DEFLATED, "a.zarr/"), values)


def test_transposed_shards_follow_the_specification(db, path):
    """A shard after a transpose has its inner shape and its index in the transposed axes."""
    values = cells("u1", (2, 6))
    write(path, values, chunks=(2, 6))
    inner = {"chunk_shape": [2, 1], "codecs": [{"name": "bytes"}]}
    index = {"index_codecs": [{"name": "bytes", "configuration": {"endian": "big"}}]}
    turn = {"name": "transpose", "configuration": {"order": [1, 0]}}
    edit(
        path / "zarr.json",
        codecs=[turn, {"name": "sharding_indexed", "configuration": inner | index}],
    )
    chunks = values.T.reshape(3, 2, 2).swapaxes(1, 2).tobytes()
    (path / "c/0/0").write_bytes(chunks + b"".join(struct.pack(">QQ", 2 * i, 2) for i in range(6)))
    assert_imports(db, path, values)


@pytest.mark.parametrize(
    "dtype, fill",
    [
        ("f4", np.nan),
        (">f8", -np.inf),
        ("f2", 0.1),
        ("u8", 2**64 - 1),
        (">i8", 1 - 2**63),
        ("c8", complex(np.nan, 2)),
        ("?", True),
    ],
)
def test_missing_chunks_hold_the_fill_value(db, path, version, dtype, fill):
    array = write(path, np.full((9, 9), fill, dtype), version, (2, 2), fill_value=fill)
    assert_imports(db, path, array[...])
    array[3:5, 7] = 0
    assert_imports(db, path, array[...])
    array[:7] = 0
    assert_imports(db, path, array[...])


@pytest.mark.parametrize("shards", [None, (100, 100)])
def test_a_vast_array_costs_what_it_holds(db, path, shards):
    options = {"chunks": (10, 10), "shards": shards, "fill_value": -1}
    zarr.create_array(path, shape=(10**8, 10**8), dtype="i2", **options)[-1, 5:7] = [3, 4]
    db.import_file(path)
    assert listed(db["a"][-1, 4:8]) == [-1, 3, 4, -1] and db["a"][777, 777] == -1


def test_scalars_and_empty_arrays(db, path, version):
    for values, chunks in (np.array(2.5), ()), (np.array(0.0), ()), (cells("i4", (0, 3)), (1, 3)):
        write(path, values, version, chunks)
        assert_imports(db, path, values)


def test_chunks_beyond_the_shape_are_passed_over(db, path):
    write(path, cells())
    edit(path / "zarr.json", shape=[3, 4, 5])
    assert_imports(db, path, cells()[:3, :4])


def test_any_byte_but_zero_is_true(db, path):
    write(path, np.uint8([0, 1, 2, 255]), chunks=(4,))
    edit(path / "zarr.json", data_type="bool", fill_value=False)
    db.import_file(path)
    assert db["a"].sum() == 3


@pytest.mark.parametrize("dtype", [str, "<U4", ">U4", "S8"])
def test_text(db, path, version, dtype):
    words = np.array([["né", "", "😀"], ["?", "?", "four"], ["?", "?", "a b"]])
    stored = np.strings.encode(words) if dtype == "S8" else words
    turned = {"order": "F"} if version == 2 else {}
    write(path, stored, version, (2, 2), dtype, fill_value=stored[1, 0].item(), **turned)
    db.import_file(path)
    assert listed(db["a"]) == words.tolist()


@pytest.mark.parametrize("unit", ["Y", "M", "W", "10s", "ns"])
def test_dates_of_numpy(db, path, version, unit):
    dates = np.array(["1969-03-05T06:07", "NaT", "2024-02-29"], f"M8[{unit}]")
    write(path, dates, version, (2,), dimension_names=["n"] if version == 3 else None)
    db.import_file(path)
    np.testing.assert_array_equal(tensordb.xarray.open(db.path)["a"], dates)


def test_records_become_a_group(db, path, version):
    records = np.array([(1, 0.5, "é"), (2, 1.5, "bc")], [("n", "i2"), ("x", "f8"), ("s", "U2")])
    write(path, records, version, (1,))
    db.import_file(path)
    assert {name: listed(db[name]) for name in db} == {
        f"a/{name}": records[name].tolist() for name in records.dtype.names
    }


def tree(store, version=3):
    root = zarr.open_group(store, mode="w", zarr_format=version, attributes={"title": "é\n"})
    root.create_array("a", data=cells(), chunks=CHUNKS)
    root.create_group("g/empty", attributes={"n": 2**64 - 1})
    attributes = {"list": [1, 2.5], "deep": {"er": [None, True, 0.1]}, "far": np.inf}
    root.create_array("g/h/b", data=np.arange(3), attributes=attributes)
    return root


def test_groups_and_attributes(door, db, path, version):
    root = tree(path, version)
    assert door.load(path) == ""
    assert list(db) == ["a", "g/h/b"] and db.attrs["title"] == "é\n"
    back = zarr.open_group(door.save(path.with_name("b.zarr")), mode="r")
    for name in "g/h/b", "g/empty":
        assert back[name].attrs.asdict() == root[name].attrs.asdict()
    np.testing.assert_array_equal(back["a"][...], cells(), strict=True)

    door.load(f"{path}/", only="g/", prefix="p/")
    door.load(path / "a", name="lone")
    assert list(db) == ["a", "g/h/b", "lone", "p/g/h/b"]


def test_stale_consolidated_metadata_hides_nothing(db, path, version):
    tree(path, version)
    zarr.consolidate_metadata(path)
    write(path / "late", cells(), version)
    zarr.open_array(path / "g/h/b").append(np.arange(2))
    assert db.import_file(path) == ["a", "g/h/b", "late"]
    assert listed(db["g/h/b"]) == [0, 1, 2, 0, 1]


def test_the_last_member_of_one_name_counts(door, db, tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as store:
        tree(store)["g/h/b"][1] = 7
    door.load(tmp_path / "a.zip")
    assert listed(db["g/h/b"]) == [0, 7, 2]


# ---- Bad input ----


def assert_refused(door, path, message):
    with pytest.raises(Refused, match=message):
        door.load(path)
    assert not list(door.db)


@pytest.mark.parametrize(
    "compressor",
    [None, *(getattr(numcodecs, n)() for n in "Blosc Zstd GZip Zlib LZ4 BZ2 LZMA".split())],
    ids=str,
)
def test_a_chunk_of_the_wrong_length(door, path, compressor):
    write(path, cells(), 2, compressors=compressor)
    whole, encode = (path / "1.2.0").read_bytes(), compressor.encode if compressor else bytes
    for bad in b"", whole[:3], whole[:-1], encode(bytes(236)), encode(bytes(10_000)):
        (path / "1.2.0").write_bytes(bad)
        assert_refused(door, path, r"'a'.*chunk 1\.2\.0")


def flip(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)


def test_checksums_are_checked(door, path):
    write(path, cells(), compressors=codecs.Crc32cCodec())
    flip(path / "c/1/1/0", 5)
    assert_refused(door, path, "chunk c/1/1/0: its crc32c checksum is wrong")
    write(path, cells(), compressors=None, shards=(8, 6, 5))
    archive = zipped(path)
    flip(archive, archive.read_bytes().index((path / "c/0/0/0").read_bytes()) + 9)
    assert_refused(door, archive, "shard c/0/0/0: its checksum in the archive is wrong")
    flip(path / "c/0/1/0", -9)
    assert_refused(door, path, "shard c/0/1/0: its index: its crc32c checksum is wrong")


def test_a_shard_or_an_archive_that_is_cut_off(door, path):
    write(path, cells(), **LAYOUTS["index first"])
    archive = zipped(path)
    os.truncate(archive, archive.stat().st_size // 2)
    assert_refused(door, archive, "zip")
    for size, message in (100, "points past its end"), (20, "too short for its index"):
        os.truncate(path / "c/0/0/0", size)
        assert_refused(door, path, message)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"shape": [11, -7, 5]}, "shape"),
        ({"shape": [11, 7]}, "shape of chunks"),
        ({"shape": [2**39] * 3, "data_type": "float128"}, "cells|float128"),
        ({"data_type": "int4"}, "int4"),
        ({"fill_value": "none"}, "fill value"),
        ({"data_type": "uint8", "fill_value": 256}, "fill value"),
        ({"codecs": []}, "codecs"),
        ({"codecs": ["bytes", {"name": "jpeg\x1b"}]}, "codec 'jpeg"),
        ({"codecs": [{"name": "transpose", "configuration": {"order": [0, 1, 1]}}]}, "order"),
        ({"chunk_grid": {"name": "rectilinear"}}, "rectilinear"),
        ({"storage_transformers": [{"name": "manifest"}]}, "manifest"),
        ({"novel": {"must_understand": True}}, "novel"),
        ({"dimension_names": ["x"]}, "names of dimensions"),
        ({"attributes": []}, "attributes"),
        ({"zarr_format": 4}, "Zarr 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_metadata_is_named(door, path, change, message):
    write(path, cells(), chunks=SHAPE)
    edit(path / "zarr.json", **change)
    assert_refused(door, path, message)


def test_metadata_that_is_cut_off_or_gone(door, path, version):
    tree(path, version)
    file = path / "g/h/b" / ("zarr.json" if version == 3 else ".zarray")
    os.truncate(file, 30)
    assert_refused(door, path, "'g/h/b'.*not JSON")
    file.unlink()
    assert_refused(door, path, "'g/h/b'.*chunks but no")
    shutil.rmtree(path)
    path.mkdir()
    assert_refused(door, path, "not Zarr")


def test_an_unknown_codec_costs_only_its_array(door, db, path):
    tree(path, 2)
    edit(path / "g/h/b/.zarray", compressor={"id": "zfpy"})
    assert "'g/h/b' needs the codec 'zfpy'" in door.load(path)
    assert list(db) == ["a"]


def test_pickles_are_not_read(door, path):
    write(path, cells(), 2)
    edit(path / ".zarray", dtype="|O", filters=[{"id": "pickle"}])
    assert_refused(door, path, "Python objects, in the codec 'pickle'")


def test_nothing_outside_the_store_is_read(door, path, tmp_path):
    write(path, cells(), 2)
    (path / "0.0.0").rename(tmp_path / "outside")
    (path / "0.0.0").symlink_to(tmp_path / "outside")
    assert_refused(door, path, "'0.0.0' is a symbolic link")
    (path / "0.0.0").unlink()
    os.mkfifo(path / "0.0.0")
    assert_refused(door, path, "not a plain file")
