"""What Python learns from the library's structures: signatures, and the details of errors."""

import inspect

import numpy as np
import pytest
import tensordb


@pytest.mark.parametrize(
    ("name", "like"),
    [
        ("sum", lambda x, axis=None, dtype=None, keepdims=False: None),
        ("isclose", lambda x, y, rtol=1e-5, atol=1e-8, equal_nan=False: None),
        ("einsum", lambda subscripts, *operands, optimize=True: None),
        ("softmax", lambda x, axis=-1: None),
        ("add", lambda x, y: None),
        ("meshgrid", lambda *vectors, copy=True, sparse=False, indexing="xy": None),
    ],
)
def test_functions_show_their_signatures(name, like):
    assert str(inspect.signature(getattr(tensordb, name))) == str(inspect.signature(like))


def test_a_method_leaves_out_its_tensor(db):
    db["a"] = np.ones(3)
    assert str(inspect.signature(db["a"].softmax)) == "(axis=-1)"
    assert str(inspect.signature(db["a"].sum)) == "(axis=None, dtype=None, keepdims=False)"
    for name, method in inspect.getmembers(tensordb.Tensor, inspect.isfunction):
        assert name.startswith("_") or "args" not in inspect.signature(method).parameters, name


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a.sum(axis=2),
        lambda a: np.swapaxes(a, 0, -3),
        lambda a: np.concatenate([a, a], axis=2) + 1,
        lambda a: np.flip(a, 5),
    ],
)
def test_a_bad_axis_is_caught_as_numpy_s_is(db, use):
    db["a"] = values = np.ones((2, 3))
    for a in (values, db["a"]):
        with pytest.raises(IndexError) as caught:
            use(a)
        assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, tensordb.ShapeError)


def test_a_name_in_a_message_does_not_change_its_meaning(db):
    db["a"] = np.ones(3)
    with pytest.raises(tensordb.NotFoundError, match="no dimension 'function'"):
        np.sum(db["a"], axis="function")
