"""Random expressions, each built as text for tensordb and as a value by NumPy.

A step takes a term and returns a larger one. Terms are exact, so that any step may follow any
other; one that may differ from NumPy by rounding has a tolerance, and ends its expression.
"""

import operator
from dataclasses import dataclass, replace

import numpy as np
import oracle
from harness import DTYPES
from oracle import accumulate, apply, is_inexact, kind, widest

MOST_CELLS = 20_000


@dataclass
class Term:
    text: str
    value: np.ndarray
    sparse: bool = False  # whether it may be
    ulps: float = 0
    scale: np.ndarray | None = None


class Unfit(Exception):
    """The step does not apply to this term."""


class Refused(Exception):
    """NumPy refuses the expression whose text this holds."""


def need(condition):
    if not condition:
        raise Unfit


def term(text, compute, *operands, **tolerance):
    try:
        value = np.asarray(compute())
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise Refused(text) from error
    need(value.size <= MOST_CELLS and value.ndim <= 6)
    return Term(text, value, any(x.sparse for x in operands), **tolerance)


def as_moment(name, result, x, mean_of):
    """`result`, which is a mean, variance or deviation of `x`, with its tolerance."""
    scale = oracle.scale_of_moment(name, result.value, x.value, mean_of)
    return replace(result, ulps=64, scale=scale)


def with_plain_zeros(x):
    """For operations in which NumPy leaves the sign of a zero open."""
    if x.ulps or not is_inexact(x.value.dtype):
        return x
    return term(f"({x.text} + 0)", lambda: apply(np.add, x.value, 0), x)


def is_tame(x):
    """Whether sums of a few products are exact in float32, in any order."""
    numbers = oracle.parts(x).astype("f8")
    numbers = numbers[np.isfinite(numbers)]
    return bool(np.all((np.abs(numbers) <= 8) & (numbers * 2 == np.rint(numbers * 2))))


def is_finite(x):
    return bool(np.isfinite(x).all())


def is_moderate(x):
    """Whether no sum of the finite values, or of their squares, leaves the range of a float."""
    sizes = np.abs(oracle.parts(x).astype("f8"))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return bool(np.all((sizes < 1e12) & (sizes > 1e-12)))


EXACT_UNARY = """negative positive floor ceil trunc rint real imag conj isnan isinf isfinite
    logical_not invert""".split()
EXACT_ON_REALS = "abs sign square sqrt".split()
ROUNDED_UNARY = "exp expm1 log log2 log1p sin cos tan arctan sinh tanh arcsinh".split()
SYMBOLS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">=": operator.ge,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    ">>": operator.rshift,
}


class Builder:
    def __init__(self, random, generator, tensors):
        self.r, self.generator, self.tensors = random, generator, tensors

    # ---- Raw material ----

    def dtype(self):
        return self.r.choice(DTYPES + [np.dtype(name) for name in ("i8", "f4", "f8")] * 2)

    def values(self, shape, dtype):
        draw = self.generator
        numbers = draw.integers(0 if dtype.kind in "bu" else -6, 7, shape)
        if is_inexact(dtype):
            numbers = numbers / 2
        if dtype.kind == "c":
            numbers = numbers + 1j * draw.integers(-2, 3, shape)
        x = np.where(draw.random(shape) < self.r.choice([0.1, 0.5, 1]), numbers, 0).astype(dtype)
        if self.r.random() < 0.4:
            specials = oracle.special_values(dtype)[: self.r.choice([1, 4, 99])]
            x = np.where(draw.random(shape) < 0.15, draw.choice(specials, shape), x)
        return np.asarray(x, dtype)

    def literal(self, value):
        need(value.size <= 200)
        numbers = f"array({value.ravel().tolist()}, {value.dtype})"
        return Term(f"{numbers}.reshape({value.shape})", value)

    def positions(self, length, shape):
        need(length or 0 in shape)
        dtype = self.r.choice(["i8", "i8", "i4", "u2", "u8"])
        low = -length if dtype[0] == "i" else 0
        return self.literal(self.generator.integers(low, max(length, 1), shape).astype(dtype))

    def axis(self, x):
        need(x.value.ndim)
        return self.r.randrange(-x.value.ndim, x.value.ndim)

    def axes(self, x):
        return tuple(self.r.sample(range(x.value.ndim), self.r.randint(0, x.value.ndim)))

    def stored(self):
        return self.tensors[self.r.choice(sorted(self.tensors))]

    def expression(self, depth):
        x = self.stored()
        while depth and not x.ulps:
            try:
                x = self.r.choice(STEPS)(self, x)
                depth -= 1
            except Unfit:
                continue
            except Refused:
                if self.r.random() < 0.1:
                    raise
        return x

    def shaped(self, shape, dtype=None):
        """A term that broadcasts to `shape`, made from a stored tensor if one is at hand."""
        x = self.expression(self.r.choice([0, 0, 1]))
        shape = [self.r.choice([n, n, n, 1]) for n in shape[self.r.choice([0, 0, 0, 1, 9]) :]]
        need(not x.ulps)
        if x.value.shape != tuple(shape):
            cells = int(np.prod(shape))
            need(x.value.size)
            times = cells // x.value.size + 1
            x = term(
                f"tile({x.text}.flatten(), {times})[:{cells}].reshape({tuple(shape)})",
                lambda: np.resize(x.value, shape),
                x,
            )
        return x if dtype is None else self.astype(x, dtype)

    def slice(self, length):
        if self.r.random() < 0.4:
            return ":"
        start, stop = (self.r.choice(["", self.r.randint(-length - 1, length + 1)]) for _ in "ab")
        return f"{start}:{stop}:{self.r.choice(['', '', 2, 3, -1, -2, 7, -5])}"

    def subscript(self, shape, arrays):
        """The text between square brackets, and NumPy's index."""
        r, texts, index, axis = self.r, [], [], 0
        listed = r.choice([(3,), (3,), (1,), (0,), (40,), (2, 5), ()])
        while axis < len(shape) and r.random() < 0.9:
            length, choice = shape[axis], r.random()
            item = None
            if choice < 0.08:
                text, taken = "None", 0
            elif choice < 0.15 and "..." not in texts:
                text, taken = "...", r.randint(0, len(shape) - axis)
            elif choice < 0.3 and length:
                text, taken = str(r.randrange(-length, length)), 1
            elif choice < 0.6 and arrays:
                item, taken = self.positions(length, r.choice([listed, listed, (1,)])), 1
            elif choice < 0.7 and arrays:
                taken = r.randint(0, len(shape) - axis)
                item = self.literal(np.asarray(self.generator.random(shape[axis:][:taken]) < 0.5))
            else:
                text, taken = self.slice(length), 1
            texts.append(item.text if item else text)
            index.append(item.value if item else eval(f"np.s_[{text}]"))
            axis += taken
        if "..." in texts:
            texts += [":"] * (len(shape) - axis)
            index += [slice(None)] * (len(shape) - axis)
        return (", ".join(texts), tuple(index)) if texts else ("...", (...,))

    def mask(self, x):
        symbol, bound = self.r.choice(["<", ">=", "!=", "=="]), self.r.randint(0, 2)
        return term(
            f"({x.text} {symbol} {bound})", lambda: apply(SYMBOLS[symbol], x.value, bound), x
        )

    def call(self, name, x, *arguments, function=None):
        function = function or getattr(np, name)
        text = ", ".join([x.text, *map(str, arguments)])
        return term(f"{name}({text})", lambda: function(x.value, *arguments), x)

    # ---- Steps that rearrange ----

    def view(self, x, arrays=False):
        text, index = self.subscript(x.value.shape, arrays)
        return term(f"{x.text}[{text}]", lambda: x.value[index], x)

    def pick(self, x):
        return self.view(x, arrays=True)

    def masked(self, x):
        mask = self.mask(x)
        return term(f"{x.text}[{mask.text}]", lambda: x.value[mask.value], x)

    def transpose(self, x):
        return self.call("transpose", x, tuple(self.r.sample(range(x.value.ndim), x.value.ndim)))

    def flip(self, x):
        return self.call("flip", x, self.axes(x))

    def reshape(self, x):
        cells, shape = x.value.size, []
        need(cells)
        for _ in range(self.r.randint(0, 3)):
            shape.append(self.r.choice([d for d in range(1, 41) if cells % d == 0]))
            cells //= shape[-1]
        shape.insert(self.r.randint(0, len(shape)), self.r.choice([cells, -1]))
        return self.call("reshape", x, tuple(shape))

    def repeat(self, x):
        if self.r.random() < 0.5:
            return self.call("tile", x, tuple(self.r.randint(1, 2) for _ in range(2)))
        return self.call("broadcast_to", x, (2, *(3 if n == 1 else n for n in x.value.shape)))

    def join(self, x):
        name, axis = self.r.choice(["concatenate", "stack"]), self.axis(x)
        y = self.call("broadcast_to", self.shaped(x.value.shape), x.value.shape)
        parts = [x, y, x][: self.r.randint(2, 3)]
        joined = term(
            f"{name}([{', '.join(part.text for part in parts)}], {axis})",
            lambda: apply(lambda *all: getattr(np, name)(all, axis), *(p.value for p in parts)),
            *parts,
        )
        return with_plain_zeros(joined) if x.sparse and y.sparse else joined

    def diagonal(self, x):
        return self.call("diagonal", x, self.r.randint(-2, 2), self.axis(x), self.axis(x))

    def take(self, x):
        axis = self.axis(x)
        need(x.value.size)
        if self.r.random() < 0.5:
            name, shape = "take", self.r.choice([(), (2,), (60,), (3, 4)])
        else:
            name, shape = "take_along_axis", [self.r.choice([n, n, 1]) for n in x.value.shape]
            shape[axis] = self.r.randint(0, 4)
        index = self.positions(x.value.shape[axis], shape)
        return term(
            f"{name}({x.text}, {index.text}, {axis})",
            lambda: getattr(np, name)(x.value, index.value.astype("i8"), axis),
            x,
        )

    def add_by_index(self, x):
        axis, shape = self.axis(x), list(x.value.shape)
        shape[axis] = self.r.choice([0, 1, 5, 30])
        if self.r.random() < 0.5:
            name, index = "index_add", self.positions(x.value.shape[axis], (shape[axis],))
            where = [slice(None)] * len(shape)
        else:
            name, index = "scatter_add", self.positions(x.value.shape[axis], shape)
            where = list(np.indices(shape, sparse=True))
        where[axis] = index.value
        source, sums = self.shaped(shape, x.value.dtype), x.value.copy()
        np.add.at(sums, tuple(where), np.broadcast_to(source.value, shape))
        text = f"{name}({x.text}, {index.text}, {source.text}, {axis})"
        result = Term(text, sums, x.sparse or source.sparse)
        return with_plain_zeros(result) if x.sparse and source.sparse else result

    def argwhere(self, x):
        return self.call("argwhere", x, function=lambda value: np.argwhere(widest(value)))

    def layout(self, x):
        text = self.r.choice(["todense({})", "tosparse({})", "tosparse({}, 1)"])
        return Term(text.format(x.text), x.value, "sparse" in text)

    # ---- Steps that compute ----

    def astype(self, x, dtype=None):
        dtype = self.dtype() if dtype is None else dtype
        return self.call("astype", x, dtype, function=oracle.astype)

    def unary(self, x):
        name = self.r.choice(EXACT_UNARY + EXACT_ON_REALS * (kind(x.value.dtype) != "c"))
        return self.call(name, x, function=lambda value: apply(getattr(np, name), value))

    def rounded(self, x):
        need(kind(x.value.dtype) != "c")
        name = self.r.choice(ROUNDED_UNARY)
        function = getattr(np, name)
        dtype = apply(function, x.value).dtype
        exact = function(x.value.astype(dtype).astype(np.longdouble))
        return Term(f"{name}({x.text})", np.asarray(exact).astype("f8").astype(dtype), ulps=4)

    def binary(self, x):
        symbol = self.r.choice([*SYMBOLS, "+", "*", "*", "maximum", "minimum", "logical_xor"])
        if self.r.random() < 0.3:
            number = self.r.choice([0, 1, 2, -3, 256, 0.5, -2.0, True, 2j])
            y = Term(f"({number})", number)
        else:
            y = self.shaped(x.value.shape)
        x, y = self.r.sample([x, y], 2)
        function = SYMBOLS.get(symbol) or getattr(np, symbol)
        form = "({1} {0} {2})" if symbol in SYMBOLS else "{}({}, {})"
        text = form.format(symbol, x.text, y.text)
        result = term(text, lambda: apply(function, x.value, y.value), x, y)
        a, b = np.asarray(x.value), np.asarray(y.value)
        keeps_zeros = symbol in ("*", "/") and result.sparse
        if keeps_zeros:
            need(is_finite(a) and is_finite(b) and is_finite(result.value))
        if kind(result.value.dtype) == "c" and symbol in ("*", "/"):  # NumPy may fuse operations
            need(is_tame(a) and is_tame(b))
        return with_plain_zeros(result) if keeps_zeros or symbol[0] == "m" else result

    def where(self, x):
        mask, y = self.mask(self.shaped(x.value.shape)), self.shaped(x.value.shape)
        y = self.r.choice([y, y, Term("0", 0)])
        return term(
            f"where({mask.text}, {x.text}, {y.text})",
            lambda: apply(np.where, mask.value, x.value, y.value),
            mask,
            x,
            y,
        )

    def reduction(self, name, x, axis, evaluate=apply):
        keep = self.r.random() < 0.5

        def function(value):
            return getattr(np, name)(value, axis=axis, keepdims=keep)

        text = f"{name}({x.text}, axis={axis}, keepdims={keep})"
        return term(text, lambda: evaluate(function, x.value), x)

    def search(self, x):
        name = self.r.choice(["min", "max", "argmin", "argmax", "any", "all", "count_nonzero"])
        if name.endswith(("min", "max")) and self.r.random() < 0.3:
            name = "nan" + name
            need("arg" not in name or not np.isinf(x.value).any())  # NumPy takes NaN for those
        if kind(x.value.dtype) == "c":  # which of several NaNs wins is open
            need(not np.isnan(x.value).any())
        axis = self.r.choice([None, self.axis(x) if "arg" in name else self.axes(x)])
        return with_plain_zeros(self.reduction(name, x, axis))

    def total(self, x):
        name = self.r.choice(["sum", "sum", "nansum", "prod"])
        need(not is_inexact(x.value.dtype) or (is_tame(x.value) and name != "prod"))
        axis = self.r.choice([None, self.axes(x), self.axes(x)])
        return with_plain_zeros(self.reduction(name, x, axis, accumulate))

    def statistic(self, x):
        name = self.r.choice(["", "nan"]) + self.r.choice(["mean", "var", "std"])
        need(is_moderate(x.value) and x.value.size)
        need(is_finite(x.value) or kind(x.value.dtype) != "c")
        need(not name.startswith("nan") or not np.isinf(x.value).any())
        axis = self.r.choice([None, self.axes(x)])
        result = self.reduction(name, x, axis, accumulate)
        shape = result.value.shape
        return as_moment(name, result, x, lambda terms: np.nanmean(terms, axis).reshape(shape))

    def cumsum(self, x):
        need(not is_inexact(x.value.dtype) or is_tame(x.value))
        axis = self.r.choice([None, self.axis(x), self.axis(x)])
        return self.call(
            "cumsum", x, axis, function=lambda v, _: accumulate(lambda w: np.cumsum(w, axis), v)
        )

    def topk(self, x):
        need(kind(x.value.dtype) != "c")
        axis = self.axis(x)
        k = self.r.randint(0, min(x.value.shape[axis], self.r.choice([2, 99])))
        largest = self.r.random() < 0.5
        order = oracle.argtopk(x.value, k, axis, largest)
        text = f"topk({x.text}, {k}, {axis}, {largest})"
        if self.r.random() < 0.5:
            return Term("arg" + text, order)
        values = Term(text, np.take_along_axis(x.value, order, axis), x.sparse)
        return with_plain_zeros(values) if x.sparse else values

    def product(self, form, function, x, y):
        result = term(
            form.format(x.text, y.text), lambda: accumulate(function, x.value, y.value), x, y
        )
        if is_inexact(result.value.dtype):
            need(is_tame(x.value) and is_tame(y.value))
            if result.sparse or kind(result.value.dtype) == "c" or function is not np.matmul:
                need(is_finite(x.value) and is_finite(y.value))
        return with_plain_zeros(result)

    def matmul(self, x):
        need(x.value.ndim)
        columns = self.r.choice([(), (1,), (3,), (20,)])
        shape = (*x.value.shape[:-2] * len(columns), x.value.shape[-1], *columns)
        y = self.call("broadcast_to", self.shaped(shape), shape)
        return self.product("({} @ {})", np.matmul, x, y)

    def einsum(self, x):
        left = "abcdef"[: x.value.ndim]
        lengths = dict(zip(left, x.value.shape), y=2, z=3)
        right = "".join(self.r.choices(list(lengths), k=self.r.randint(0, 3)))
        used = sorted(set(left + right))
        out = "".join(self.r.sample(used, self.r.randint(0, len(used))))
        shape = tuple(lengths[letter] for letter in right)
        y = self.call("broadcast_to", self.shaped(shape), shape)
        subscripts = f"{left},{right}{self.r.choice(['', '->' + out, '->' + out])}"
        form = f"einsum('{subscripts}', {{}}, {{}})"
        return self.product(form, lambda a, b: np.einsum(subscripts, a, b), x, y)


STEPS = [
    getattr(Builder, name)
    for name in """view view pick pick masked transpose flip reshape repeat join diagonal take
        add_by_index argwhere layout astype unary rounded binary binary binary binary where search
        search total total statistic cumsum topk matmul einsum""".split()
]
