""".npy, .npz and safetensors, and what all formats share: names, options, gzip and pipes."""

import gzip
import io
import json
import os
import resource
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from files import (
    assert_same,
    attributes,
    entries,
    entries_of,
    load,
    random_bits,
    random_values,
    read,
    save,
    written,
)
from harness import DTYPES, Store, same_bits, tool
from tensordb import DTypeError, Error, ExistsError, FormatError, NotFoundError, RangeError
from test_operations_at_scale import peak_anonymous_memory

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != ml_dtypes.bfloat16]


def npy_bytes(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def native(array):
    return array.astype(array.dtype.newbyteorder("="))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_npy_of_every_version_byte_order_and_memory_order(store, tmp_path, dtype):
    for shape in [(), (0, 2), (5,), (3, 4, 5)]:
        values = np.asarray(random_bits(dtype, shape))
        big = values.byteswap().view(dtype.newbyteorder(">"))
        for version, saved in enumerate([values, big, big.copy(order="F")], 1):
            path = written(tmp_path / "a.npy", npy_bytes(saved, (version, 0)))
            assert same_bits(read(store, path), values)
        assert save(store, tmp_path / "b.npy", "x").read_bytes() == npy_bytes(values)


def test_big_endian_npy_is_swapped(store, tmp_path):
    head = npy_bytes(np.zeros(3, ">i2"))[:-6]
    path = written(tmp_path / "a.npy", head + bytes.fromhex("00010102fffe"))
    assert_same(read(store, path), np.int16([1, 258, -2]))


def test_bfloat16_is_read_on_request_and_written_as_float32(store, tmp_path):
    values = np.array([1.5, -3e38, np.inf], ml_dtypes.bfloat16)
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(Error, match="if they are bfloat16"):
        read(store, tmp_path / "a.npy")
    assert same_bits(read(store, tmp_path / "a.npy", dtype=values.dtype), values)
    assert_same(np.load(save(store, tmp_path / "b.npy", "x")), values.astype(np.float32))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([b"\xe9"]), "UTF-8"),
        (np.array([None]), "Python objects"),
        (np.zeros(1, "i4,f4"), "named fields"),
        (np.zeros(1, "M8[s]"), "dates"),
    ],
)
def test_npy_of_other_things_is_refused(store, tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(FormatError, match=f"{cause}"):
        load(store, tmp_path / "a.npy")


@pytest.mark.parametrize("extension", ["npy", "npz", "safetensors", "h5", "nc", "nc3", "csv.gz"])
def test_a_file_that_is_cut_off_is_refused(store, tmp_path, extension):
    store.put("a", random_values(np.float64, (40, 3)))
    whole = save(store, tmp_path / f"a.{extension}", "a").read_bytes()
    for size in [*range(0, len(whole), len(whole) // 23), len(whole) - 1]:
        with pytest.raises(FormatError):
            read(store, written(tmp_path / f"b.{extension}", whole[:size]))


def test_public_npy_files_round_trip(store, tmp_path, data):
    for path in sorted(data.glob("npy/*")):
        expected = native(np.load(path))
        assert same_bits(read(store, path), expected), path
        assert same_bits(np.load(save(store, tmp_path / "out.npy", "x")), expected), path


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz_of_dense_arrays(store, tmp_path, savez):
    arrays = {str(dtype): random_bits(dtype, (3, 4)).T for dtype in NUMPY_DTYPES}
    arrays |= {"a/b": np.array(2.5), "none": np.zeros((0, 2)), "large": np.arange(1_200_000.0)}
    savez(tmp_path / "a.npz", **arrays, words=np.array(["a"], object))
    skipped = []
    assert load(store, tmp_path / "a.npz", skipped=skipped) == list(arrays)
    assert len(skipped) == 1 and "'words'" in skipped[0]
    with np.load(save(store, tmp_path / "b.npz", *arrays)) as back:
        for name, values in arrays.items():
            assert same_bits(back[name], values)
    with pytest.raises(DTypeError, match=r"'words'"):
        load(store, tmp_path / "a.npz", prefix="again/")


def test_npz_members_that_only_look_like_scipys_stay_arrays(store, tmp_path):
    np.savez(tmp_path / "a.npz", format=[1], shape=[2, 2], data=[3])
    assert load(store, tmp_path / "a.npz") == ["format", "shape", "data"]


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_a_changed_byte_in_npz_is_noticed(store, tmp_path, savez):
    savez(tmp_path / "a.npz", a=random_bits(np.uint8, 5_000_000))
    damaged = bytearray((tmp_path / "a.npz").read_bytes())
    damaged[4_500_000] ^= 1
    with pytest.raises(FormatError, match=r"'a\.npy'"):
        load(store, written(tmp_path / "a.npz", bytes(damaged)))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia"])
def test_npz_of_scipy(store, tmp_path, kind, compressed):
    for dtype, density in [(np.int16, 0.3), (np.complex64, 0.3), (bool, 0.3), (np.float32, 0)]:
        values = random_values(dtype, (6, 9), density)
        coo = scipy.sparse.coo_array(values)
        matrix = coo.tobsr((2, 3)) if kind == "bsr" else coo.asformat(kind)
        scipy.sparse.save_npz(tmp_path / "s.npz", matrix, compressed)
        assert_same(read(store, tmp_path / "s.npz"), values)
        assert store.is_sparse("x")
        assert_same(scipy.sparse.load_npz(save(store, tmp_path / "t.npz", "x")).toarray(), values)


@pytest.mark.parametrize(
    ("values", "dtype", "total"),
    [
        (np.uint8([200, 100]), "int32", 300),
        (np.uint8([200, 100]), "float16", 300),
        (np.int8([5, -3]), "uint8", 2),
        (np.array([True, True]), "int8", 2),
        (np.array([True, True]), "bool", True),
        (np.float32([2**24, 1]), "float64", 2**24 + 1),
        (np.int64([2**53, 1]), "uint64", 2**53 + 1),
    ],
)
def test_duplicates_are_summed_for_the_dtype_that_is_asked(store, tmp_path, values, dtype, total):
    matrix = scipy.sparse.coo_array((values, ([0, 0], [1, 1])))
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    assert_same(read(store, tmp_path / "a.npz", dtype=dtype), np.array([[0, total]], dtype))


@pytest.mark.parametrize("shape", [(9000, 700), (3, 2_000_000), (200_000, 30)])
@pytest.mark.parametrize("change", ["none", "int64", "swap", "repeat"])
def test_a_large_csr_in_order_or_not(tmp_path, shape, change):
    matrix = scipy.sparse.random_array(shape, density=0.04, format="csr", rng=1)
    at = next(i for i in range(1 << 14, matrix.nnz, 1 << 14) if i not in matrix.indptr)
    if change == "int64":
        matrix.indices = matrix.indices.astype(np.int64)
    elif change != "none":  # across two of the parts that are checked apart
        matrix.indices[[at - 1, at]] = matrix.indices[[at, at - (change == "swap")]]
    scipy.sparse.save_npz(tmp_path / "s.npz", matrix, compressed=False)
    expected = scipy.sparse.load_npz(tmp_path / "s.npz").tocoo().tocsr()
    with Store(tmp_path / "x.tdb", memory=8 << 20) as store:
        load(store, tmp_path / "s.npz")
        got = scipy.sparse.load_npz(save(store, tmp_path / "t.npz", "s"))
    assert_same(got.data, expected.data)
    assert_same(np.int64(got.coords), np.int64(expected.tocoo().coords))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32", "complex128"])
def test_csr_takes_the_options(store, tmp_path, dtype):
    values = random_values(dtype, (40, 50), 0.3)
    scipy.sparse.save_npz(path := tmp_path / "s.npz", scipy.sparse.csr_array(values))
    assert_same(read(store, path, sparse=False, chunks=(7, 9)), values)
    assert_same(read(store, path, dtype="complex128"), values.astype(complex))
    for _ in range(2):
        load(store, path, if_exists="append", append_dim="1")
    assert_same(store.query("s"), np.hstack([values, values]))


@pytest.mark.parametrize("shape", [(7,), (2, 3, 4)])
def test_npz_of_scipy_with_other_ranks(store, tmp_path, shape):
    values = random_values(np.float64, shape, 0.4)
    scipy.sparse.save_npz(tmp_path / "s.npz", scipy.sparse.coo_array(values))
    assert_same(read(store, tmp_path / "s.npz"), values)
    assert_same(scipy.sparse.load_npz(save(store, tmp_path / "t.npz", "x")).toarray(), values)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"indptr": [0, 2, 1]}, "do not rise"),
        ({"indptr": [0, 2]}, "index pointers"),
        ({"indices": [0, 2]}, "2"),
        ({"indices": [0]}, "2 values and 1 indices"),
    ],
)
def test_an_unsound_csr_is_refused(store, tmp_path, change, cause):
    parts = {
        "format": b"csr",
        "shape": [2, 2],
        "data": [1, 2],
        "indices": [0, 1],
        "indptr": [0, 1, 2],
    }
    np.savez(tmp_path / "s.npz", **parts | change)
    with pytest.raises(FormatError, match=f"{cause}"):
        load(store, tmp_path / "s.npz")


def test_sparse_tensors_share_an_npz_with_others(store, tmp_path):
    values = random_values(np.int32, (4, 5), 0.3)
    store.put("s", values, sparse=True)
    store.put("d", values)
    assert load(store, save(store, tmp_path / "a.npz", "s", "d"), prefix="_") == ["_s", "_d"]
    assert store.is_sparse("_s") and not store.is_sparse("_d")
    assert_same(store.query("_s"), values)


def test_public_npz_files_round_trip(store, tmp_path, data):
    for path in sorted(data.glob("npz/npyz*")):
        expected = entries_of(scipy.sparse.load_npz(path))
        [name] = load(store, path)
        assert entries(store, name) == expected
        assert entries_of(scipy.sparse.load_npz(save(store, tmp_path / "t.npz", name))) == expected
    path = data / "npz/npyio_data_float64_forder.npz"
    with (
        np.load(path) as original,
        np.load(save(store, tmp_path / "u.npz", *load(store, path))) as back,
    ):
        assert all(same_bits(back[name], original[name]) for name in original)


@pytest.mark.parametrize("extension", ["npz", "mtx", "tns", "csv", "h5"])
def test_a_fill_value_never_turns_into_zero(store, tmp_path, extension):
    store.put("s", np.eye(3), sparse=True)
    with pytest.raises(Error, match=r"fill value is 1\.0"):
        save(store, tmp_path / f"a.{extension}", s="cos(s)")
    assert not [path for path in tmp_path.iterdir() if ".tdb" not in path.name]


@pytest.mark.parametrize("extension", ["npy", "safetensors", "nc"])
def test_dense_formats_write_out_the_fill_value(store, tmp_path, extension):
    store.put("s", np.eye(3), sparse=True)
    assert_same(read(store, save(store, tmp_path / f"a.{extension}", s="s + 2")), np.eye(3) + 2)
    store.run('create("huge", shape=(10**9, 10**9), dtype=float32, sparse=True)')
    with pytest.raises(Error, match="4 EB"):
        save(store, tmp_path / f"b.{extension}", "huge")


SAFETENSORS_DTYPES = {
    "BOOL": bool, "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8", "U8": "u1", "U16": "u2",
    "U32": "u4", "U64": "u8", "F16": "f2", "BF16": ml_dtypes.bfloat16, "F32": "f4", "F64": "f8",
    "C64": "c8",
}  # fmt: skip
SMALL_FLOATS = {
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


def safetensors_file(path, header, payload):
    text = json.dumps(header).encode()
    return written(path, struct.pack("<Q", len(text)) + text + payload)


def decode_safetensors(path):
    types = SAFETENSORS_DTYPES | SMALL_FLOATS
    return {
        name: np.frombuffer(tensor["data"], types[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as opened:
        return opened.metadata()


def test_safetensors_round_trips_with_metadata(store, tmp_path):
    arrays = {name: random_bits(dtype, (3, 5)) for name, dtype in SAFETENSORS_DTYPES.items()}
    metadata = {"format": "pt", "note": 'é "x"\n'}
    safetensors.numpy.save_file(arrays, tmp_path / "a.safetensors", metadata)
    names = load(store, tmp_path / "a.safetensors")
    assert attributes(store, "") == metadata
    attributes(store, "").update({"step": [1, 2]})
    back = decode_safetensors(save(store, tmp_path / "b.safetensors", *sorted(names)))
    assert all(same_bits(back[name], values) for name, values in arrays.items())
    assert metadata_of(tmp_path / "b.safetensors") == metadata | {"step": "[1, 2]"}


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_widen_exactly(store, tmp_path, name):
    header = {"a": {"dtype": name, "shape": [256], "data_offsets": [0, 256]}}
    got = read(store, safetensors_file(tmp_path / "a.safetensors", header, bytes(range(256))))
    expected = np.arange(256, dtype=np.uint8).view(SMALL_FLOATS[name]).astype(np.float32)
    assert_same(got, expected)
    assert same_bits(got[got == 0], expected[got == 0])


def test_safetensors_with_empty_and_0d_tensors(store, tmp_path):
    header = {
        "e": {"dtype": "F32", "shape": [0, 2], "data_offsets": [0, 0]},
        "s": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
    }
    load(store, safetensors_file(tmp_path / "a.safetensors", header, struct.pack("<f", 2.5)))
    back = safetensors.numpy.load_file(save(store, tmp_path / "b.safetensors", "e", "s"))
    assert_same(back["e"], np.zeros((0, 2), np.float32))
    assert_same(back["s"], np.array(2.5, np.float32))


def test_public_safetensors_files_round_trip(store, tmp_path, data):
    for path in sorted(data.glob("safetensors/*")):
        names = load(store, path, prefix=f"{path.stem}/")
        chosen = {name.partition("/")[2]: store.tx[name] for name in names}
        store.tx.export(tmp_path / "b.safetensors", chosen)
        back = decode_safetensors(tmp_path / "b.safetensors")
        assert metadata_of(tmp_path / "b.safetensors") == metadata_of(path)
        for name, values in decode_safetensors(path).items():
            small = values.dtype in SMALL_FLOATS.values()
            assert same_bits(back[name], values.astype(np.float32) if small else values)


def test_names_come_from_the_file_and_the_options(store, tmp_path):
    np.savez(tmp_path / "two.npz", alpha=[1], beta=[2])
    one = written(tmp_path / "one.v2.NPY.gz", gzip.compress(npy_bytes(np.arange(3))))
    assert load(store, one, prefix="p/") == ["p/one.v2"]
    assert load(store, tmp_path / "two.npz", only="beta", name="b") == ["b"]
    with pytest.raises(NotFoundError, match=r"did you mean 'alpha'"):
        load(store, tmp_path / "two.npz", only="alpa")
    with pytest.raises(ExistsError):
        load(store, one, name="b")
    with pytest.raises(Error, match="several arrays"):
        load(store, tmp_path / "two.npz", name="c")


def test_options_choose_dtype_layout_and_chunks(store, tmp_path):
    np.save(path := tmp_path / "a.npy", np.diag([1, 300]))
    assert_same(read(store, path, dtype="float32", sparse=True), np.diag(np.float32([1, 300])))
    assert store.is_sparse("x")
    read(store, save(store, tmp_path / "a.mtx", "x"), sparse=False, chunks=(1, 2))
    assert not store.is_sparse("x")
    with pytest.raises(Error, match="fit no dense array"):
        read(store, path, chunks=(1,))
    with pytest.raises(RangeError, match=r"300"):
        read(store, path, dtype="uint8")


def test_replacing_drops_the_old_attributes(store, tmp_path):
    np.save(tmp_path / "a.npy", [1.0])
    load(store, tmp_path / "a.npy")
    attributes(store, "a").update({"units": "K"})
    load(store, tmp_path / "a.npy", if_exists="replace")
    assert attributes(store, "a") == {}


def test_plain_arrays_append_along_an_axis(store, tmp_path):
    np.save(path := tmp_path / "a.npy", values := np.arange(6).reshape(2, 3))
    for _ in range(2):
        load(store, path, if_exists="append")
        load(store, path, name="b", if_exists="append", append_dim="-1", sparse=True)
    assert_same(store.query("a"), np.vstack([values, values]))
    assert_same(store.query("b"), np.hstack([values, values]))
    with pytest.raises(Error, match="no array has the dimension 'time'"):
        load(store, path, if_exists="append", append_dim="time")


@pytest.mark.parametrize("name", ["../a", "/a", "a//b", "a/."])
def test_a_name_cannot_lead_out_of_an_archive(store, tmp_path, name):
    with pytest.raises(Error, match="for a path"):
        save(store, tmp_path / "a.npz", **{name: "ones(2)"})


FORMATS = ["npy", "npz", "safetensors", "netcdf", "netcdf3", "hdf5", "mtx", "tns", "csv", "tsv"]


@pytest.mark.parametrize("name", FORMATS)
def test_pipes_and_gzip(tmp_path, name):
    db, env = tmp_path / "x.tdb", {"TMPDIR": str(tmp_path)}
    tool("exec", db, "a = array([[1.5, 0], [0, -2]])")
    piped = tool("export", db, "-", "--format", name, input=b"", env=env).stdout
    tool("export", db, tmp_path / "a.gz", "--format", name, env=env)
    gzip.decompress((tmp_path / "a.gz").read_bytes())
    members = gzip.compress(piped[:9]) + gzip.compress(piped[9:])
    tool("import", db, "-", "--format", name, "--as", "b", input=members)
    tool("import", db, tmp_path / "a.gz", "--format", name, "--as", "c")
    assert tool("query", db, "all((a == b) & (a == c))").stdout == "True\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.gz", "x.tdb", "x.tdb-lock"]


def test_the_tool_imports_all_files_or_none_and_names_what_it_leaves_out(tmp_path):
    db = tmp_path / "x.tdb"
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", npy_bytes(np.arange(3)))
        archive.writestr("read\x1bme", "hello")
    bad = written(tmp_path / "b.tns", "1 1 1 / 2 x 2")
    message = tool("import", db, tmp_path / "a.npz").stderr
    assert "is not an array" in message and "\x1b" not in message
    assert "line 2" in tool("import", db, tmp_path / "a.npz", bad, "--prefix", "p", status=1).stderr
    tool("query", db, "pa", status=1)
    assert "--replace" in tool("import", db, tmp_path / "a.npz", status=1).stderr
    twice = [tmp_path / "a.npz"] * 2
    assert "earlier file" in tool("import", db, *twice, "--replace", status=1).stderr


def test_part_of_a_file_cannot_be_committed(store, tmp_path):
    np.savez(path := tmp_path / "a.npz", a=[1], b=[2])
    store.put("a", 0)
    with pytest.raises(ExistsError):
        store.tx.import_file(path)
    store.run('rename(a, "b")')  # nothing was written, so the transaction goes on
    with pytest.raises(ExistsError):
        store.tx.import_file(path)
    with pytest.raises(Error, match="already a tensor 'b'"):
        store.commit()


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_that_runs_out_of_room_leaves_the_old_file(tmp_path, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    tool("exec", tmp_path / "x.tdb", "a = normal(0, 1, (300, 300))")
    old = written(tmp_path / "old", "old")
    done = tool("export", tmp_path / "x.tdb", old, "--format", name, status=1, preexec_fn=limit)
    assert done.stderr.count("\n") == 1 and "damaged" not in done.stderr
    assert old.read_text() == "old" and len(list(tmp_path.iterdir())) == 3


@pytest.mark.plain_only
@pytest.mark.parametrize("name", ["npz", "safetensors", "nc3", "h5", "mtx", "tns", "csv.gz"])
def test_memory_stays_within_the_budget(tmp_path, name):
    budget = int(os.environ.get("TENSORDB_TEST_BUDGET", "4")) << 20
    db, path = tmp_path / "x.tdb", tmp_path / f"a.{name}"
    layout = "tosparse" if name in ("npz", "h5", "tns") else ""
    tool("exec", db, f"a = {layout}(floor(uniform(1, 9, ({budget // 800}, 1000))))")
    for command in (["export", db, path], ["import", db, path, "--as", "b"]):
        assert peak_anonymous_memory(*command, "--memory", str(budget)) < budget + (32 << 20)
    assert tool("query", db, "all(a == b)").stdout == "True\n"


def test_export_notices_a_name_before_the_file(tmp_path):
    tool("exec", tmp_path / "x.tdb", "a = ones(2)")
    assert "file comes first" in tool("export", tmp_path / "x.tdb", "a", "a.npy", status=2).stderr
