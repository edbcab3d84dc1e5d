"""For the tests of file formats: imports and exports on a harness store, and sample values."""

import numpy as np
from tensordb import Error


def load(store, path, skipped=None, **options):
    """Import a file and return the names stored. What is left out is added to `skipped`.

    An import that fails after it has written breaks the transaction, so another is begun."""
    on_skipped = None if skipped is None else skipped.append
    try:
        return store.tx.import_file(path, on_skipped=on_skipped, **options)
    except Error:
        if is_broken(store.tx):
            store.abort()
        raise


def is_broken(tx):
    try:
        len(tx)
    except Error:
        return True
    return False


def read(store, path, **options):
    """The one array of a file, as a dense array. It is left stored as x."""
    load(store, path, name="x", if_exists="replace", **options)
    return store.query("x")


def save(store, path, *names, **expressions):
    """Export stored tensors, and expressions under the names of their keywords."""
    values = {name: store.tx.query(text) for name, text in expressions.items()}
    store.tx.export(path, {name: store.tx[name] for name in names} | values)
    return path


def attributes(store, owner):
    """Those of a tensor, of a group if the name ends in a slash, or of the store if it is empty."""
    return store.tx[owner].attrs if owner[-1:].strip("/") else store.tx.group_attrs(owner)


def entries(store, name):
    """The shape, and a dict from coordinates to value, of a tensor too large to make dense."""
    x, found = store.tx[name], {}
    for axes, values in x.entries():
        cells = zip(*(axis.tolist() for axis in axes), strict=True)
        found.update(zip(cells, values.tolist(), strict=True))
    return x.shape, found


def entries_of(array):
    """The same for a SciPy array."""
    coo = array.tocoo(copy=True)
    coo.sum_duplicates()
    cells = zip(*(axis.tolist() for axis in coo.coords), strict=True)
    return coo.shape, {at: v for at, v in zip(cells, coo.data.tolist(), strict=True) if v}


def written(path, text):
    """A file of `text`, in which ' / ' separates lines."""
    path.write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
    return path


def random_bits(dtype, shape, seed=0):
    """Any values of the dtype, NaNs with payloads among them."""
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return random.random(shape) < np.array(0.5)
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape)


def random_values(dtype, shape, density=1.0):
    """Finite values from the whole range of the dtype, and zeros."""
    values = np.array(random_bits(dtype, shape))
    with np.errstate(invalid="ignore"):
        values[~np.isfinite(values) | (np.random.default_rng(1).random(shape) >= density)] = 0
    return values


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
