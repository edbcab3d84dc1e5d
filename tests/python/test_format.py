"""docs/format.md against the library, and the fixtures of format 1, which 0.1.0 wrote."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from files import attributes
from format_reader import Reader, dense_of, xxh3
from harness import DTYPES, Store, same_bits, tool

FIXTURE = Path(__file__).parent / "fixtures" / "format-1.gz"
ATTRIBUTES = {("", "title"): '"Zürich"', ("group/", "n"): "[1, NaN]", ("above", "units"): '"K"'}
FAR = np.array([[0, 7, 2**40], [0, 7, 2**40 + 1], [5, 7, 3], [5, 7, 2**50]])


def noise(shape, bits, seed=0):
    """From a formula, since a generator's stream may change."""
    n = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    for _ in range(3):
        n = (n ^ n >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return (n >> np.uint64(64 - bits)).astype(np.int64).reshape(shape)


def dense_tensors():
    """Each is shaped to draw one choice from the encoder."""
    shape = (24, 32)
    walks = (noise(shape, 4) - 8).cumsum(axis=0) + noise(32, 20, 1)
    land = (noise(42, 1).repeat(100) == 1) | (np.arange(4200) >= 4096)
    masked = np.where(land, 60000, noise(4200, 6, 1))
    return {
        **{
            f"of_{dtype.name}": noise((2, 3), 1 if dtype.kind == "b" else 6).astype(dtype)
            for dtype in DTYPES
        },
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3), "i2"),
        "constant": np.full(shape, 7, "i4"),
        "above": walks.astype("i4"),
        "base": (noise(900, 12) + noise(900, 12, 1)).astype("i4"),
        "wide": noise(shape, 40),
        "smooth": (noise((60, 32), 6) + noise((60, 32), 6, 2) + noise(32, 14, 1)).astype("i2"),
        "left": (noise(700, 3) - 4).cumsum().astype("i1"),
        "plane": (
            (noise(shape, 3) - 4).cumsum(0) + noise((24, 1), 12, 2) + noise(32, 12, 1)
        ).astype("i4"),
        "floor": (noise(700, 12) >> noise(44, 3, 1).repeat(16)[:700]).astype("u4"),
        "checked": noise(5600, 12).astype("u2"),
        "masked": masked.astype("u2"),
        "rotated": ((1 + noise(700, 12) / 4096) * (2 * noise(700, 1, 1) - 1)).astype("f4"),
        "fixed32": (noise(700, 12) / 8 - 200).astype("f4"),
        "fixed64": noise(700, 14) / 8 - 900,
        "cents": noise(700, 14) / 100,
        "shades": noise(700, 8).astype("f4") / np.float32(255),
        "complex": (noise(300, 9) + 1j * noise(300, 9, 1)).astype("c8"),
        "halves": (noise(2500, 5) / 7).astype("f2"),
        "special": np.array([np.nan, -0.0, np.inf, -np.inf, 5e-324]),
        "repeats": noise(40, 60)[noise(1500, 5, 1)],
        "planes": (noise(1500, 2) * 0x2F0000 + noise(1500, 8, 1) + (1 << 30)).astype("i4"),
        "steps": np.tile(noise(7, 30), 60).cumsum().repeat(4),
        "rows": (np.arange(60)[:, None] * noise(8, 30) + noise(8, 40, 1)).repeat(4, axis=1),
    }


def sparse_tensors():
    scattered = np.where(noise((150, 200), 2), noise((150, 200), 1, 1) + 1, 0).astype("u1")
    return {"scattered": (scattered, 0), "holes": (np.array([[np.nan, 1.5], [0, np.nan]]), np.nan)}


def write_sample(path):
    """Returns the file as it is in the middle of a transaction that has staged some batches."""
    with Store(path, threads=1, memory=1 << 20) as store:
        store.run("gone = arange(4); edited = arange(6)")
        store.commit()
        store.tx.snapshot("old")
        store.run("del gone; edited[0] = 9; edited.dims = ('time',)")
        for name, values in dense_tensors().items():
            store.put(name, values, chunks=values.shape if values.size else None)
        for name, (values, fill) in sparse_tensors().items():
            store.put(name, values, sparse=True, fill=fill)
        store.run(f"create('far', shape=(9, 9, {2**60}), dtype=int8, sparse=True)")
        for value, cell in enumerate(FAR, 1):
            store.tx["far"][tuple(cell)] = value
        store.run("create('grown', shape=(5, 5), dtype=int16, chunks=(2, 3), fill=-1)")
        store.run("grown[2:] = 4")
        store.commit()
        store.run("resize(grown, (7, 8))")
        for (owner, key), text in ATTRIBUTES.items():
            attributes(store, owner)[key] = json.loads(text)
        store.commit()
        store.run("edited[1] = 77; create('unborn', shape=(40,), chunks=(1,)); unborn[:] = 1")
        store.run("unborn[:] += 1; assert sum(unborn) == 80")
        return path.read_bytes()


def expected_dense():
    grown = np.full((7, 8), -1, "i2")
    grown[2:5, :5] = 4
    return {**dense_tensors(), "edited": np.array([9, 1, 2, 3, 4, 5]), "grown": grown}


def read_independently(path):
    reader = Reader(path)
    tensors = reader.tensors()
    for name, values in expected_dense().items():
        assert same_bits(tensors.pop(name), values), name
    for name, (values, fill) in sparse_tensors().items():
        at, entries, stored_fill = tensors.pop(name)
        present = ~np.isnan(values) if np.isnan(fill) else values != fill
        assert same_bits(at, np.argwhere(present)) and same_bits(entries, values[present])
        assert same_bits(stored_fill, values.dtype.type(fill))
    at, entries, _ = tensors.pop("far")
    assert (at.tolist(), entries.tolist(), tensors) == (FAR.tolist(), [1, 2, 3, 4], {})
    old = {name: values.tolist() for name, values in reader.tensors("old").items()}
    assert old == {"gone": [0, 1, 2, 3], "edited": [0, 1, 2, 3, 4, 5]}
    assert reader.attributes() == ATTRIBUTES
    return reader


@pytest.fixture
def fixture(tmp_path):
    (tmp_path / "fixture.tdb").write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    return tmp_path / "fixture.tdb"


def test_what_is_written_today_follows_the_description(tmp_path):
    (tmp_path / "image.tdb").write_bytes(write_sample(tmp_path / "x.tdb"))
    assert not read_independently(tmp_path / "image.tdb").sealed
    tool("backup", tmp_path / "image.tdb", tmp_path / "copy.tdb", "--sealed")
    assert read_independently(tmp_path / "copy.tdb").sealed


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("decimals", [0, 2])
@pytest.mark.parametrize("gaps", [0, 1, 40])
def test_rounded_floats_take_the_bits_of_their_digits(tmp_path, dtype, decimals, gaps):
    """Rounding leaves -0.0 behind, and a gap may be in any place."""
    rng = np.random.default_rng(gaps)
    values = (rng.uniform(-100, 100, (200, 128)) / 10**decimals).astype(dtype).round(decimals)
    values.flat[rng.choice(values.size, gaps)] = np.nan
    assert np.signbit(values[values == 0]).any()
    with Store(tmp_path / "x.tdb") as store:
        store.put("a", values, chunks=values.shape)
        store.commit()
        assert same_bits(store.query("a"), values)
    reader = Reader(tmp_path / "x.tdb")
    assert same_bits(reader.tensors()["a"], values)
    assert ("form", 4, values.itemsize if decimals else 4) in reader.met  # whole ones are narrowed
    (listed,) = json.loads(tool("ls", tmp_path / "x.tdb", "--json").stdout)
    assert listed["stored_bytes"] * 8 < 9 * values.size  # 202 values need 8 bits


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("bits", "narrows"),
    [
        (0x8000_0000_0000_0000, True),  # -0.0
        (0xFFF0_0000_0000_0000, True),  # -inf
        (0xFFF8_0000_2000_0000, True),  # a NaN with a payload that float32 holds
        (0x47EF_FFFF_E000_0000, True),  # the largest float32
        (0x3810_0000_0000_0000, True),  # and the least normal one
        (0x3800_0000_0000_0000, False),
        (0x47F0_0000_0000_0000, False),
        (0x7FF4_0000_0000_0000, False),  # a signalling NaN
        (0x7FF8_0000_0000_0001, False),
        (0x3FF0_0000_1000_0000, False),
        (0x0000_0000_2000_0000, False),
    ],
)
def test_float64_is_narrowed_only_if_every_bit_comes_back(tmp_path, bits, narrows, sparse):
    values = np.random.default_rng(0).uniform(1, 3, 12_000).round(2).astype("f4").astype("f8")
    values.view("u8")[-1] = bits
    with Store(tmp_path / "x.tdb") as store:
        store.put("a", values, **({"sparse": True} if sparse else {"chunks": values.shape}))
        store.commit()
        assert same_bits(store.query("a[5000:5003]"), values[5000:5003])
        assert same_bits(store.query("a"), values)
    reader = Reader(tmp_path / "x.tdb")
    assert same_bits(dense_of(reader.tensors()["a"], values.shape), values)
    assert (("tag", 6) in reader.met) == narrows


def parts_of_format_1():
    parts = {
        "table": "HJMRS",
        "record": [*"ATPS", "tombstone"],
        "dtype": [dtype.name for dtype in DTYPES],
        "sparse": [0, 1],
        "gaps": [None, "i4", "i8"],
        "tag": range(5),
        "lane": [1, 2, 4, 8],
        "predictor": range(6),
        "mask": range(3),
        "word": ["none", "mixed", "full"],
        "wide": [False, True],
    }
    wanted = {(part, choice) for part, choices in parts.items() for choice in choices}
    wanted |= {("form", *form) for form in [(0, 0), (1, 0), (2, 4), (2, 8), (3, 4), (3, 8)]}
    wanted |= {("zstandard", *layout) for layout in [(0, 0), (1, 0), (1, 1), (1, 2)]}
    return wanted


def test_the_fixture_has_every_encoding_and_record_kind(fixture):
    assert read_independently(fixture).met == parts_of_format_1()


def check_in_library(fixture):
    assert tool("verify", fixture).stdout == "ok\n"
    with Store(fixture, writes=False) as store:
        for name, values in expected_dense().items():
            assert same_bits(store.query(f"`{name}`"), values), name
        for name, (values, _) in sparse_tensors().items():
            assert store.is_sparse(name) and same_bits(store.query(name), values)
        assert [store.query(f"far[{i}, {j}, {k}]") for i, j, k in FAR] == [1, 2, 3, 4]
        assert store.query("at(gone, 'old')").tolist() == [0, 1, 2, 3]
        assert store.printed("above.attrs['units']", json=True) == '"K"'
        assert "time" in store.printed("edited.dims")
    assert "unborn" not in tool("ls", fixture).stdout


def test_a_sealed_copy_in_format_1_opens_and_its_backup_can_be_written(tmp_path):
    sealed, copy = tmp_path / "sealed.tdb", tmp_path / "copy.tdb"
    sealed.write_bytes(gzip.decompress(FIXTURE.with_name("format-1-sealed.gz").read_bytes()))
    assert read_independently(sealed).format == 1
    check_in_library(sealed)
    tool("backup", sealed, copy)
    tool("exec", copy, "extra = edited * 2; del extra")
    assert read_independently(copy).format == 2
    check_in_library(copy)


def test_only_a_write_raises_the_format_and_it_keeps_everything(fixture):
    before = fixture.read_bytes()
    check_in_library(fixture)
    assert fixture.read_bytes() == before
    for _ in range(3):
        tool("exec", fixture, "edited += 1; edited -= 1; extra = edited * 2; del extra")
    assert read_independently(fixture).format == 2
    check_in_library(fixture)
    tool("snapshot", fixture, "old", "--delete")
    tool("exec", fixture, "extra = 1")
    assert not any(b"gone" in key for key in Reader(fixture).entries)
    assert tool("verify", fixture).stdout == "ok\n"


def test_a_newer_format_is_refused_and_left_alone(fixture):
    header = Reader(fixture).entries[b"M"]
    newer = header[:8] + (3).to_bytes(4, "little") + header[12:]
    old, new = (xxh3(b"M", xxh3(value)).to_bytes(8, "little") + value for value in (header, newer))
    image = fixture.read_bytes().replace(old, new)
    fixture.write_bytes(image)
    for words in (["ls", fixture], ["exec", fixture, "x = arange(3)"], ["compact", fixture]):
        assert "format 3, and this tensordb reads up to format 2" in tool(*words, status=1).stderr
    assert fixture.read_bytes() == image and list(fixture.parent.iterdir()) == [fixture]


def test_a_tensor_of_a_later_release_does_not_hide_the_others(tmp_path):
    path = tmp_path / "x.tdb"
    tool("exec", path, "known = arange(3); later = arange(4)")
    key, value = next(item for item in Reader(path).entries.items() if b"Tlater" in item[0])
    newer = value[:8] + bytes([99]) + value[9:]
    old, new = (xxh3(key, xxh3(one)).to_bytes(8, "little") + one for one in (value, newer))
    path.write_bytes(path.read_bytes().replace(old, new))
    listed = tool("ls", path)
    assert listed.stdout.split()[0] == "known" and "later" not in listed.stdout
    assert "'later' has dtype 99" in listed.stderr
    assert "'later' has dtype 99" in tool("query", path, "later", status=1).stderr
