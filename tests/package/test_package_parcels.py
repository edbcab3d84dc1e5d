"""Dask's tasks encode their own chunks, and the process that commits only checks and puts them."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import tensordb
import xarray as xr
from numpy.testing import assert_array_equal
from records import adding, blocks
from tensordb import _core

RNG = np.random.default_rng(19)
FIELD = RNG.normal(280, 10, (50, 33, 70))
CHUNKS = (8, 16, 32)


@pytest.fixture(autouse=True)
def arrivals(monkeypatch):
    """Counts what comes to the writer."""
    counts = Counter()

    def count(kind, function):
        put = getattr(_core, function)
        monkeypatch.setattr(_core, function, lambda *given: (counts.update([kind]), put(*given)))

    count("parcels", "dataset_put_parcel")
    count("values", "dataset_put")
    with dask.config.set(scheduler="sync"):
        yield counts


def cube(values, first=0, **encoding):
    ds = xr.Dataset({"a": (("t", "y", "x"), values)}, {"t": first + np.arange(len(values))})
    ds.a.encoding = encoding
    return ds


def packed(shape, factor=0.01):
    """Floats as xarray unpacks them, and the encoding that it notes."""
    encoding = {"dtype": "i2", "scale_factor": factor, "add_offset": 273.15}
    return RNG.integers(-30000, 30000, shape) * factor + 273.15, encoding


def assert_same_payloads(one, other):
    assert sorted(blocks(one.path).values()) == sorted(blocks(other.path).values())
    one.verify()


@pytest.fixture
def twin(tmp_path):
    """A store that is given the same values from memory."""
    with tensordb.open(tmp_path / "twin.tdb") as opened:
        yield opened


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u2", "i8", "f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "c16"]
)
def test_chunks_are_those_that_the_writer_would_make(db, twin, arrivals, dtype):
    values = ((FIELD - 270).clip(0) * (1 + 2j if np.dtype(dtype).kind == "c" else 1)).astype(dtype)
    values[8:24] = 0
    db.store("a", da.from_array(values, (13, 20, 70)), chunks=CHUNKS)
    twin.store("a", values, chunks=CHUNKS)
    assert set(arrivals) == {"parcels"}
    assert_array_equal(db["a"].compute(), values)
    assert db["a"].count_nonzero() == np.count_nonzero(values)
    assert_same_payloads(db, twin)


@pytest.mark.parametrize("seed", range(25))
def test_any_blocks_onto_any_chunks(db, arrivals, small_blocks, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 24, rng.integers(1, 4))
    values = rng.integers(0, 3, shape[::-1]).astype("f4").T
    values[values == 2] = np.nan
    cuts = [np.diff([0, *np.sort(rng.integers(0, n + 1, rng.integers(4))), n]) for n in shape]
    array = da.from_array(values[::-1], tuple(tuple(lengths.tolist()) for lengths in cuts))
    chunks = tuple(rng.integers(1, shape + 3).tolist())
    db.store("a", array, chunks=chunks, fill=[0, 1, np.nan][seed % 3])
    assert set(arrivals) == {"parcels"}
    assert_array_equal(db["a"], values[::-1])
    assert np.nansum(db["a"]) == np.nansum(values)
    db.verify()


def test_each_block_is_computed_once(db):
    computed = Counter()

    def note(block, block_id=None):
        computed[block_id] += 1
        return block

    array = da.from_array(FIELD, (3, 33, 25)).map_blocks(note, meta=FIELD[:0, :0, :0])
    db.store("a", array, chunks=CHUNKS)
    assert list(computed.values()) == [1] * array.npartitions


@pytest.mark.parametrize("trimmed", [0, 3])
def test_appends_of_any_length(db, arrivals, trimmed):
    """They begin inside a chunk, go to the tail, or fill rows of chunks."""
    values = RNG.normal(size=(150, 64, 128)).astype("f4")
    tensordb.xarray.store(cube(values[:21]), db)
    db.rechunk("a", (16, 32, 64))
    db["a"].trim(trimmed)
    end = 21
    for length in 1, 2, 5, 40, 3, 1, 77:
        more = cube(values[end : end + length], end).chunk(t=7, x=100)
        tensordb.xarray.store(more, db, append_dim="t")
        end += length
        assert_array_equal(db["a"], values[trimmed:end])
        db.verify()
    assert set(arrivals) == {"parcels"}


def test_packed_data_stays_as_small_as_its_integers(db, twin, arrivals):
    parts = [packed((45, 64, 128)), packed((70, 64, 128), 0.003)]
    for first, (values, encoding) in zip((0, 45), parts):
        more, along = cube(values, first, **encoding), "t" if first else None
        tensordb.xarray.store(more.chunk(t=9), db, append_dim=along)
        tensordb.xarray.store(more, twin, append_dim=along)
    assert set(arrivals) == {"parcels"}
    assert_array_equal(db["a"], np.concatenate([values for values, _ in parts]))
    assert db["a"].stored_bytes < 2.1 * db["a"].size
    assert_same_payloads(db, twin)


def test_an_update_keeps_a_packing_that_the_workers_do_not_know(db, arrivals):
    values, encoding = packed((40, 64, 128))
    tensordb.xarray.store(cube(values, **encoding), db)
    tensordb.xarray.store(cube(values[::-1]).chunk(t=9), db, region="auto")
    assert set(arrivals) == {"parcels"}
    assert_array_equal(db["a"], values[::-1])
    assert db["a"].stored_bytes < 2.1 * values.size


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_tolerance_is_kept_by_the_workers(db, twin, arrivals, dtype):
    values = FIELD.astype(dtype)
    values[3, 4, :3] = np.nan, np.inf, 1e30
    for store, lazy in (db, lambda ds: ds.chunk(t=7)), (twin, lambda ds: ds):
        tensordb.xarray.store(lazy(cube(values[:20])), store, tolerance=0.05)
        tensordb.xarray.store(lazy(cube(values[20:], 20)), store, append_dim="t")
    assert set(arrivals) == {"parcels"}
    np.testing.assert_allclose(db["a"], values, rtol=0, atol=0.05)
    assert db["a"].stored_bytes < 1.5 * values.size
    assert_same_payloads(db, twin)


@pytest.mark.parametrize("is_packed", [False, True])
def test_chunks_that_do_not_change_are_not_written(db, arrivals, is_packed):
    values, encoding = packed((64, 64, 128))
    tensordb.xarray.store(cube(values, **encoding if is_packed else {}), db)
    db.rechunk("a", (16, 32, 64))
    with adding(db) as added:
        tensordb.xarray.store(cube(values[5:50], 5).chunk(t=9), db, region="auto")
    assert not added
    values[20, 0, :2] = values[20, 0, 1::-1].copy()  # which its summary does not show
    with adding(db) as added:
        tensordb.xarray.store(cube(values).chunk(t=9), db, region="auto")
    assert added == {"P": 1}
    values[48:, 32:, 64:] = 0
    tensordb.xarray.store(cube(values).chunk(t=9), db, region="auto")
    assert set(arrivals) == {"parcels"}
    assert_array_equal(db["a"], values)


def test_what_must_be_converted_or_moved_comes_as_values(db, arrivals):
    db.store("narrow", da.from_array(FIELD, 20), dtype="f4")
    assert_array_equal(db["narrow"], FIELD.astype("f4"))
    tensordb.xarray.store(cube(FIELD), db)
    tensordb.xarray.store(cube(FIELD, 50).transpose().chunk(t=7), db, append_dim="t")
    assert_array_equal(db["a"], np.concatenate([FIELD, FIELD]))
    assert set(arrivals) == {"values"}


def test_blocks_that_are_not_as_declared_mix_with_parcels(db, arrivals):
    def vary(block, block_id=None):
        odd = {1: block.astype("f4"), 3: np.ma.masked_greater(block, 280)}
        return odd.get(block_id[0], block)

    array = da.from_array(FIELD, (7, 33, 70))
    db.store("a", array.map_blocks(vary, meta=FIELD[:0, :0, :0]), chunks=CHUNKS)
    expected = FIELD.copy()
    expected[7:14] = FIELD[7:14].astype("f4")
    expected[21:28][FIELD[21:28] > 280] = np.nan
    assert set(arrivals) == {"parcels", "values"}
    assert_array_equal(db["a"], expected)
    with pytest.raises(tensordb.ShapeError, match="a block of the Dask array has shape"):
        db["a"] = array.map_blocks(lambda block: block[1:], meta=FIELD[:0, :0, :0])


def flip_a_bit(encode, form, start, values, code):
    parcel = bytearray(encode(form, start, values, code))
    parcel[len(parcel) // 2] ^= 4
    return parcel


def misplace(encode, form, start, values, code):
    return encode(form, (0, 0, 0), values, code)


def fail(*_):
    raise ZeroDivisionError("on a worker")


MISHAPS = {
    "a bit flips": (flip_a_bit, tensordb.FormatError, "the parcel is damaged"),
    "it is cut": (lambda encode, *given: encode(*given)[:-1], tensordb.FormatError, "damaged"),
    "it is another's": (misplace, tensordb.InvalidError, "for another place"),
    "the task fails": (fail, ZeroDivisionError, "on a worker"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("options", [{}, {"append_dim": "t"}, {"region": "auto"}], ids=str)
def test_a_mishap_leaves_the_store_as_it_was(db, arrivals, monkeypatch, mishap, options):
    values = RNG.normal(size=(64, 128, 128))
    spoil, error, message = MISHAPS[mishap]
    encode = _core.encode_parcel

    def encode_badly(form, start, *rest):
        is_turn = arrivals["parcels"] and any(start)
        return spoil(encode, form, start, *rest) if is_turn else encode(form, start, *rest)

    tensordb.xarray.store(cube(values), db)
    before = db.version, blocks(db.path)
    monkeypatch.setattr(_core, "encode_parcel", encode_badly)
    more = cube(values + 1, 64 * ("append_dim" in options)).chunk(t=16, y=64, x=64)
    with pytest.raises(error, match=message):
        tensordb.xarray.store(more, db, **options)
    assert (db.version, blocks(db.path)) == before
    db.verify()


@pytest.mark.plain_only
def test_workers_on_hosts_of_their_own(tmp_path):
    program = Path(__file__).with_name("hosts.py")
    enter = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    enter += ["--map-root-user"] if os.geteuid() else []
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["PYTHONPATH"] = str(Path(tensordb.__file__).parents[1])

    def run(*arguments):
        command = [*enter, sys.executable, program, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    if (trial := run()).returncode:
        pytest.skip(f"network and mount namespaces cannot be made here: {trial.stderr[-200:]}")
    done = run(tmp_path)
    assert done.returncode == 0, done.stderr
