"""Products of two sparse operands that are both broadcast."""

import numpy as np
import pytest
from harness import Store, assert_matches
from tensordb import LimitError


@pytest.mark.parametrize("memory", [2000, 0])
@pytest.mark.parametrize(
    "text",
    [
        "a[0, :, None] * b[1]",
        "a[:, :, None] * b[:, None, :]",
        "(a.T[:, None] * b.T)[::-2, 3:, 1::2]",
        "a[:, :, None, None] * b",
        "broadcast_to(a[0], (5, 4, 30)) * b[0, :4, None]",
        "broadcast_to(a, (2, 9, 30)) * broadcast_to(b, (2, 9, 30))",
        "a[0, :, None] * b[1] + a[0, :, None] * a[2] - 1",
        "(a[0, :, None] > 0) & (b[1] > 1)",
    ],
)
def test_values_are_those_of_numpy(tmp_path, memory, text):
    rng = np.random.default_rng(1)
    operands = {name: rng.integers(1, 4, (9, 30)) * (rng.random((9, 30)) < 0.4) for name in "ab"}
    with Store(tmp_path / "s.tdb", memory=memory) as store:
        for name, values in operands.items():
            store.put(name, values, sparse=True)
        assert_matches(store.query(text), eval(text, vars(np), operands))


def test_the_cost_is_that_of_the_entries(store):
    store.run('create("v", (10**12,), sparse=True); v[3] = 2; v[10**11] = 5')
    assert store.query("sum(v[:, None] * v[None, :] * 2)") == 2 * (2 + 5) ** 2
    store.run("m = stack([v, v * 2])")
    assert store.query("sum(m[:, :, None] * m[:, None, :])") == 7**2 + 14**2
    assert store.query("let w = tosparse(arange(10**6) == 7); sum(outer(w, w))") == 1


def test_too_many_pairs_are_refused_at_once(store):
    store.run("v = tosparse(ones(300_000, int8))")
    with pytest.raises(LimitError, match=r"9e\+10 entries"):
        store.query("sum(v[:, None] * v)")
