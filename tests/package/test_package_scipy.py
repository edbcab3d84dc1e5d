"""SciPy's formats and solvers, against SciPy on its own matrices."""

import numpy as np
import pytest
import scipy.sparse
import tensordb
from scipy.sparse import linalg


def random(shape, dtype=float):
    return scipy.sparse.random_array(shape, density=0.2, dtype=dtype, rng=0).tocsr()


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_every_format(db, format):
    db["s"] = matrix = random((30, 20), np.float32)
    got = db["s"].to_scipy(format)
    assert type(got) is type(matrix.asformat(format))
    np.testing.assert_array_equal(got.toarray(), matrix.toarray(), strict=True)


def test_compressed_rows_are_scipy_s_own(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 9, (60, 900)) * (rng.random((60, 900)) < rng.random((60, 1)) ** 6)
    with tensordb.open(tmp_path / "a.tdb", memory=1 << 18) as db:  # whose pages are short
        db["s"], db["d"] = scipy.sparse.csr_array(values), values
        for key in np.s_[:], np.s_[::-2, 7:], np.s_[:0], np.s_[:, :0], 3:
            expected = scipy.sparse.csr_array(values[key])
            for got in db["s"][key].to_scipy("csr"), db["d"][key].to_scipy("csr"):
                assert got.shape == expected.shape
                for part in "data", "indices", "indptr":
                    np.testing.assert_array_equal(getattr(got, part), getattr(expected, part))
                assert got.indices.dtype == got.indptr.dtype == np.int32
        wide = db.create("wide", (2, 2**40), "float16", sparse=True)
        wide[1, -1] = 3
        got = wide.to_scipy("csr")
        assert (got.data.dtype, got.indices.tolist()) == (np.float32, [2**40 - 1])
        with pytest.raises(tensordb.InvalidError, match="format is one of"):
            wide.to_scipy("rows")
        with pytest.raises(tensordb.ShapeError, match="cannot have the shape"):
            wide[None].to_scipy("csr")


@pytest.mark.parametrize("sparse", [True, False])
def test_solvers_take_a_tensor(db, sparse):
    matrix, b = random((40, 25)), np.arange(40.0)
    gram = matrix.T @ matrix + scipy.sparse.eye_array(25)
    a = db.store("a", matrix, sparse=sparse, dims=("row", "column"))
    g = db.store("g", gram, sparse=sparse)
    singular = np.linalg.svd(matrix.toarray(), compute_uv=False)[2::-1]
    np.testing.assert_allclose(linalg.svds(a, 3, rng=0)[1], singular)
    np.testing.assert_allclose(linalg.eigsh(g, 3)[0], singular**2 + 1)
    solution = np.linalg.solve(gram.toarray(), b[:25])
    np.testing.assert_allclose(linalg.cg(g, b[:25], rtol=1e-12)[0], solution, atol=1e-8)
    least = np.linalg.lstsq(matrix.toarray() * 2, b)[0]
    np.testing.assert_allclose(linalg.lsqr(a * 2, b, atol=1e-13, btol=1e-13)[0], least, atol=1e-7)


@pytest.mark.parametrize("at_least", [np.atleast_1d, np.atleast_2d])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 1, 3)])
def test_axes_are_added_lazily_as_scipy_asks(db, at_least, shape):
    found = at_least(db.store("a", np.ones(shape)))
    assert isinstance(found, tensordb.Tensor) and found.shape == at_least(np.ones(shape)).shape


def test_the_adjoint_is_conjugated(db):
    db["z"] = matrix = random((6, 4), complex)
    operator, block = linalg.aslinearoperator(db["z"]), np.arange(12).reshape(6, 2) * (1 + 2j)
    assert operator.dtype == complex
    np.testing.assert_allclose(operator.H @ block, matrix.conj().T @ block)
    np.testing.assert_allclose(operator.H @ block[:, 1], matrix.conj().T @ block[:, 1])
    np.testing.assert_allclose(operator @ block[:4], matrix @ block[:4])
