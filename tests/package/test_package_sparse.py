"""SciPy's and pydata's sparse arrays, in and out."""

import numpy as np
import pytest
import scipy.sparse as sp
import tensordb
from numpy.testing import assert_allclose, assert_array_equal

M = sp.random_array((40, 30), density=0.1, rng=3, format="csr")


def test_every_scipy_format_comes_back(db, monkeypatch):
    monkeypatch.setattr(tensordb._entries, "BATCH", 50)
    for value in (
        M,
        sp.csc_matrix(M),
        M.todok(),
        M.tolil(),
        M.tobsr(),
        M.tocoo().reshape(4, 10, 30),
        M[0],
        M * 0,
    ):
        db["s"] = value
        result = db["s"].compute()
        assert db["s"].sparse and isinstance(result, sp.coo_array)
        assert_array_equal(result.toarray(), value.toarray(), strict=True)
        assert result.nnz == value.count_nonzero() and (result + result).sum() == pytest.approx(
            2 * value.sum()
        )


def test_results_of_one_shape_share_nothing(db):
    db["s"] = M
    first, second = db["s"][:1].compute(), db["s"][1:2].compute()
    first.resize((1, 2))
    assert_array_equal(second.toarray(), M[1:2].toarray())
    assert_array_equal(db["s"][:1].compute().toarray(), M[:1].toarray())


def test_duplicates_are_summed_in_a_huge_matrix(db):
    side = 2**40
    db["s"] = sp.coo_array(([5, 4, -3], ([0, side - 1, 0], [1, 7, 1])), (side, side))
    (((rows, columns), values),) = db["s"].entries()
    assert (rows.tolist(), columns.tolist(), values.tolist()) == ([0, side - 1], [1, 7], [2, 4])
    assert db["s"].stored_cells == db["s"].compute().nnz == 2
    with pytest.raises(MemoryError, match="GiB"):
        np.asarray(db["s"])
    with pytest.raises(TypeError, match="todense"):
        np.cbrt(db["s"])


def test_sparse_operands_and_results(db, tmp_path):
    s, dense = db.store("s", M), M.toarray()
    assert_allclose((s * 2 + M).compute().toarray(), 3 * dense)
    assert_allclose(np.asarray(s @ np.ones(30)), dense.sum(axis=1))
    assert_allclose(np.cos(s).compute(), np.cos(dense))  # its fill is 1, so it is an ndarray
    with pytest.raises(ValueError, match="fill"):
        np.cos(s).to_scipy()
    assert s.astype("f2").compute().dtype == np.float32
    assert db.store("d", dense, sparse=True).sparse and not db.store("d", M, sparse=False).sparse
    assert_array_equal(db["d"].to_scipy().toarray(), dense)
    s[:2] = M[2:4]
    assert_array_equal([np.asarray(row) for row in s[:2]], dense[2:4])
    with tensordb.open(tmp_path / "other.tdb") as other:
        other["c"] = np.cos(s)
        assert other["c"].sparse and other["c"].fill == 1
        assert_array_equal(other["c"], np.cos(s))


@pytest.mark.plain_only
def test_pydata_keeps_its_fill(db):
    import sparse

    coordinates = np.array([[0, 2], [1, 3], [4, 0]])
    value = sparse.COO(coordinates, np.array([1.5, 0]), (3, 4, 5), False, True, fill_value=np.nan)
    db["p"] = value
    result = db["p"].to_pydata()
    assert np.isnan(result.fill_value) and result.shape == value.shape
    assert_array_equal(result.coords, coordinates)
    assert_array_equal(result.data, value.data)


def test_numpy_finds_nonzero_cells_without_making_them_dense(db):
    at = ([0, 5, 2**32], [7, 2**32, 1])
    db["s"] = sp.coo_array(([1, -2, 3], at), shape=(2**32 + 1,) * 2)
    assert_array_equal(np.nonzero(db["s"]), at)
    assert_array_equal(np.where(db["s"] < 0), ([5], [2**32]))
    with pytest.raises(tensordb.Error, match="an axis would be longer than 2\\^62"):
        db["s"].reshape(-1)


def test_a_dok_array_is_an_operand_and_no_dict(db):
    s = db.store("s", M)
    for got, expected in (s * M.todok(), M * M), (s - M.todok(), M - M):
        assert isinstance(got, tensordb.Tensor)
        assert_array_equal(np.asarray(got), expected.toarray())


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (["x"], ["y", "x"], ("x",)),
        (["y", "x"], ["y"], ("y",)),
        (["one", "x"], ["x", "one"], ("one", "one")),
        (["one", "x"], ["y", "x"], ("one", "x")),
        (["y", "x"], ["b", "x", "z"], ("b", "y", "z")),
        (["b", "y", "x"], ["c", "x", "z"], ("b", "y", "z")),
        (["x"], ["b", "y", "x"], ("b", "x")),
    ],
)
@pytest.mark.parametrize("layouts", ["dd", "sd", "ds", "ss"])
def test_a_product_is_named_alike_in_every_layout(db, left, right, expected, layouts):
    operands = []
    for name, dims, layout in zip("ab", (left, right), layouts, strict=True):
        shape = [1 if dim == "one" else 3 for dim in dims]
        operands.append(np.arange(np.prod(shape)).reshape(shape) % 4.0)
        db.store(name, sp.coo_array(operands[-1]) if layout == "s" else operands[-1], dims=dims)
    product = db["a"] @ db["b"]
    assert product.dims == expected
    assert_array_equal(product.todense(), operands[0] @ operands[1])
