"""Tensors beside the arrays of other libraries, and in the NumPy functions that we lack."""

import operator

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tensordb
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import sparse

A = np.arange(1.0, 10).reshape(3, 3)
B = A[::-1] % 4 + 1
OPERATIONS = [operator.add, operator.sub, operator.pow, operator.lt, operator.eq, np.subtract]


@pytest.fixture
def a(db):
    return db.store("a", A)


def both_ways(operation, ours, theirs):
    """Each result, and what it should be."""
    return (operation(ours, theirs), operation(A, B)), (operation(theirs, ours), operation(B, A))


class Quantity:
    """With NumPy's protocols and no operators. It converts to an array by dropping its unit."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values)

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return Quantity(ufunc(*[x.values if isinstance(x, Quantity) else x for x in inputs]))

    def __array_function__(self, func, types, args, kwargs):
        return Quantity(func([x.values if isinstance(x, Quantity) else x for x in args[0]]))


class QuantityWithOperators(Quantity, np.lib.mixins.NDArrayOperatorsMixin):
    pass


@pytest.mark.parametrize("kind", [Quantity, QuantityWithOperators])
@pytest.mark.parametrize("operation", [*OPERATIONS, operator.matmul])
def test_a_quantity_keeps_its_unit(a, kind, operation):
    for found, expected in both_ways(operation, a, kind(B)):
        assert isinstance(found, Quantity) and isinstance(found.values, tensordb.Tensor)
        assert_allclose(np.asarray(found), expected)
    assert isinstance(np.concatenate([a, kind(B)]), Quantity)


def test_a_subclass_of_ndarray_may_override_too(a):
    class Metres(np.ndarray):
        def __array_ufunc__(self, *args, **kwargs):
            return "metres"

    assert a * B.view(Metres) == np.multiply(a, B.view(Metres)) == "metres"


def test_a_unit_is_not_dropped_in_place(db, a):
    with pytest.raises(TypeError, match="Quantity"):
        a *= Quantity(B)
    assert_array_equal(db["a"].compute(), A)


@pytest.mark.parametrize("facts", [{"__array_ufunc__": None}, {"__array_priority__": 1e3}, {}])
def test_any_other_type_has_its_turn(a, facts):
    other = type("Other", (), {**facts, "__rmul__": lambda *_: "mul", "__gt__": lambda *_: "gt"})()
    assert (a * other, a < other) == ("mul", "gt")
    with pytest.raises(TypeError):
        a + other


@pytest.mark.parametrize(
    "operation", [*OPERATIONS, operator.matmul, lambda *both: np.concatenate(both)]
)
def test_dask_stays_lazy(db, operation):
    computed = []
    lazy = da.from_array(B, 2).map_blocks(lambda x: computed.append(1) or x, meta=B[:0, :0])
    results = both_ways(operation, db.store("a", A), lazy)
    assert not computed
    db["a"][...] = 0
    for found, expected in results:
        assert isinstance(found, da.Array)
        assert type(found.compute()) is np.ndarray
        assert_allclose(found.compute(), expected)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_labels_are_kept(a, operation):
    array = xr.DataArray(B, {"x": list("abc")}, ("x", "y"))
    for found, expected in both_ways(operation, a, array):
        xr.testing.assert_allclose(found.compute(), array.copy(data=expected))
    for found, expected in both_ways(operation, a, array.chunk(chunked_array_type="tensordb")):
        xr.testing.assert_allclose(found.compute(), array.copy(data=expected))
    assert (a @ array).tolist() == (A @ B).tolist()
    table = pd.DataFrame(B, list("abc"))
    for found, expected in both_ways(operation, a, table):
        pd.testing.assert_frame_equal(found, pd.DataFrame(expected, table.index))
    pd.testing.assert_series_equal(operation(a[0], table[0]), operation(A[0], table[0]))


@pytest.mark.parametrize("operation", [operator.mul, np.multiply])
def test_a_tensor_with_names_meets_xarray_by_name(db, operation):
    array = xr.DataArray(B, {"x": list("abc"), "t": xr.date_range("2000", periods=3)}, ("x", "t"))
    tensordb.xarray.store(xr.Dataset({"v": array, "w": array[:, 0].drop_vars("t")}), db)
    for ours, theirs in (db["w"], array[:, 0].drop_vars("t")), (db["v"].T, array):
        for found in operation(ours, array), operation(array, ours):
            xr.testing.assert_equal(found.compute().transpose("x", "t"), array * theirs)
    xr.testing.assert_equal(operation(db["v"], array[:, 0].drop_vars("t")).t, array.t)
    with pytest.raises(ValueError, match="conflicting"):
        operation(db["w"][::-1], array)


@pytest.mark.parametrize("make", [da.from_array, xr.DataArray, pd.DataFrame])
def test_a_write_takes_what_can_be_stored(db, a, make):
    a += make(B)
    np.add(a, make(B), out=a)
    assert_array_equal(db["a"].compute(), A + 2 * B)


@pytest.mark.parametrize("make", [sparse.COO.from_numpy, np.ndarray.tolist])
def test_plain_values_give_a_tensor(a, make):
    for found, expected in both_ways(operator.sub, a, make(B)):
        assert isinstance(found, tensordb.Tensor)
        assert_array_equal(np.asarray(found), expected)


@pytest.mark.parametrize(
    "method",
    [
        lambda x: x,
        lambda x: x.isel(x=xr.DataArray([0, 2], dims="p"), y=xr.DataArray([1, 1], dims="p")),
        lambda x: x.std("x", ddof=1, skipna=False) + x.cumsum("y") + x.median("y"),
        lambda x: x.rolling(x=2).mean().T.astype("f4").where(x > 2),
        lambda x: xr.concat([x, x.pad(x=1)], "x"),
    ],
)
def test_a_bare_tensor_in_xarray(a, method):
    found, expected = (method(xr.DataArray(x).rename(dim_0="x", dim_1="y")) for x in (a, A))
    assert isinstance(found.data, tensordb.Tensor)
    xr.testing.assert_allclose(found.compute(), expected)


def assigned(matrix, vector):
    matrix[0] = vector
    return matrix


@pytest.mark.parametrize(
    "combine",
    [
        operator.mul,
        operator.lt,
        operator.imul,
        np.maximum,
        assigned,
        lambda matrix, vector: matrix.where(vector > 5),
        lambda matrix, vector: matrix.clip(max=vector),
        lambda matrix, vector: xr.where(vector > 5, matrix, 0),
        lambda matrix, vector: matrix - matrix.rename(x="y", y="x"),
        lambda matrix, vector: xr.concat([matrix, matrix.rename(x="y", y="x")], "x"),
    ],
)
def test_xarrays_names_count_and_not_those_of_the_tensors_in_it(db, combine):
    matrix, vector = xr.DataArray(A, dims=("x", "y")), xr.DataArray([1.0, 6, 100], dims="x")
    lazy = [xr.DataArray(db.store(name, x)) for name, x in [("m", matrix), ("v", vector)]]
    found = combine(lazy[0], lazy[1].rename(x="y"))
    assert isinstance(found.data, tensordb.Tensor)
    xr.testing.assert_equal(found.compute(), combine(matrix.copy(), vector.rename(x="y")))


@pytest.mark.parametrize(
    "use",
    [
        np.cbrt,
        np.ptp,
        np.linalg.det,
        np.hypot.reduce,
        lambda x: np.add.reduceat(x, [0, 2]),
        lambda x: np.sum(x, initial=1),
        lambda x: np.vstack([x[:300], x[300:]]),
        lambda x: np.kron(a=x, b=[1]),
        lambda x: x + pd.Series(range(len(x))),
        lambda x: tensordb.array_api.linalg.inv(x),
        lambda x: np.ptp(xr.DataArray(x).chunk(chunked_array_type="tensordb").data),
        lambda x: xr.DataArray(x).chunk(chunked_array_type="tensordb").astype(object),
    ],
)
def test_nothing_beyond_the_budget_is_loaded_in_silence(tmp_path, use):
    with tensordb.open(tmp_path / "x.tdb", memory=4 << 20) as db:
        large = db.create("large", (725, 725), "f8")
        with pytest.raises(tensordb.OutOfMemoryError, match=r"budget of 4.0 MiB.*np\.asarray"):
            use(large)


def test_the_ways_on(tmp_path):
    with tensordb.open(tmp_path / "x.tdb", memory=4 << 20) as db:
        large = db.create("large", (725, 725), "f8", fill=8)
        assert np.ptp(np.asarray(large)) == np.ptp(large[1:, 1:]) == 0
        assert np.empty_like(large).shape == large.shape
    with tensordb.open(tmp_path / "x.tdb") as db, db.read() as tx:
        assert (np.cbrt(tx["large"]) == 2).all()
        with pytest.raises(MemoryError, match=r"budget of 256\.0 MiB"):
            np.ptp(tx["large"].tile((8, 8)))
