"""A reader written from docs/format.md alone. It uses LMDB, xxHash and Zstandard, not tensordb."""

import ctypes
import ctypes.util
import os
from collections import namedtuple
from itertools import accumulate, pairwise

import ml_dtypes
import numpy as np

lmdb, xxhash, zstd = (ctypes.CDLL(ctypes.util.find_library(n)) for n in ("lmdb", "xxhash", "zstd"))
xxhash.XXH3_64bits_withSeed.restype = ctypes.c_uint64
zstd.ZSTD_decompress.restype = ctypes.c_size_t
Size, Pointer = ctypes.c_size_t, ctypes.c_void_p

DTYPES = [
    None,
    "?",
    *"i1 i2 i4 i8 u1 u2 u4 u8 f2".split(),
    ml_dtypes.bfloat16,
    "f4",
    "f8",
    "c8",
    "c16",
]
STR = 16
TOLERANCE = 4
TRIMMED, TAIL, SCALED = 8, 16, 32
Tail = namedtuple("Tail", "axis start chunks")
Text = namedtuple("Text", "codes words kind runs")


def xxh3(data, seed=0):
    return xxhash.XXH3_64bits_withSeed(data, Size(len(data)), ctypes.c_uint64(seed))


def entries(path):
    env, txn, cursor, dbi = Pointer(), Pointer(), Pointer(), ctypes.c_uint()
    no_subdir, read_only, no_lock, step = 0x4000, 0x20000, 0x400000, 8
    assert not lmdb.mdb_env_create(ctypes.byref(env))
    assert not lmdb.mdb_env_open(env, os.fsencode(path), no_subdir | read_only | no_lock, 0)
    assert not lmdb.mdb_txn_begin(env, None, read_only, ctypes.byref(txn))
    assert not lmdb.mdb_dbi_open(txn, None, 0, ctypes.byref(dbi))
    assert not lmdb.mdb_cursor_open(txn, dbi, ctypes.byref(cursor))
    found, pair = {}, [(Size * 2)(), (Size * 2)()]
    while not lmdb.mdb_cursor_get(cursor, *pair, step):
        key, value = (ctypes.string_at(address, size) for size, address in pair)
        assert Bytes(key[-4:]).int(4) == xxh3(key[:-4]) % 2**32
        assert Bytes(value).int(8) == xxh3(key[:-4], xxh3(value[8:]))
        found[key[:-4]] = value[8:]
    lmdb.mdb_cursor_close(cursor)
    lmdb.mdb_txn_abort(txn)
    lmdb.mdb_env_close(env)
    return found


def signed(number, bits):
    return number - (number >> (bits - 1) << bits) if bits else 0


class Bytes:
    def __init__(self, data):
        self.rest = data

    def take(self, size):
        assert size <= len(self.rest)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def int(self, size):
        return int.from_bytes(self.take(size), "little")

    def element(self, dtype):
        return np.frombuffer(self.take(np.dtype(dtype).itemsize), dtype)[0]

    def pack(self, width):
        bits = self.int(2 * width)
        return [bits >> i * width & (1 << width) - 1 for i in range(16)]

    def residuals(self, width):
        if width <= 32:
            return [signed(number, width) for number in self.pack(width)]
        return [
            low + (high << 32)
            for low, high in zip(self.pack(32), self.residuals(width - 32), strict=True)
        ]


def predict(predictor, lag, base, r):
    if predictor == 1:
        return [base + one for one in r]
    if predictor == 5:
        return [base + (2 * one if one >= 0 else -2 * one - 1) for one in r]
    x = list(accumulate(r if predictor == 3 else r[: -(-lag // 32) * 32], initial=base))[1:]
    above = x[:]
    for one in accumulate(r[len(x) :]) if predictor == 4 else r[len(x) :]:
        x.append(above[-lag] + one)
        above.append(above[-lag] + (one >> 2) if predictor == 2 else x[-1])
    return x


def dense_of(tensor, shape):
    if not isinstance(tensor, tuple):
        return tensor
    at, values, fill = tensor
    dense = np.full(shape, fill)
    dense[tuple(at.T)] = values
    return dense


class Reader:
    """`met` collects the parts of the format that have been read."""

    def __init__(self, path):
        self.entries = entries(path)
        self.met = {("table", chr(key[0])) for key in self.entries}
        header = Bytes(self.entries[b"M"])
        signature, self.format = header.take(8), header.int(4)
        assert signature == b"tensordb" and self.format in (1, 2)
        self.sealed = bool(header.int(4) & 2)
        self.published, _, others, snapshots = (header.int(8) for _ in range(4))
        self.snapshots = {
            key[1:-1].decode(): Bytes(value).int(8)
            for key, value in self.entries.items()
            if key[:1] == b"S"
        }
        assert (others, snapshots) == (len(self.entries) - 1, len(self.snapshots))
        if self.format > 1 and not self.sealed:
            assert {key[1:] for key in self.entries if key[:1] == b"N"} == {
                version.to_bytes(8, "big") + name.encode() + b"\0"
                for name, version in self.snapshots.items()
            }

    def records(self, prefix, snapshot):
        version = self.snapshots[snapshot] if snapshot else self.published
        newest = {}
        for key, value in self.entries.items():
            if (
                key.startswith(b"R" + prefix)
                and 2**64 - 1 - int.from_bytes(key[-8:], "big") <= version
            ):
                newest.setdefault(key[1 + len(prefix) : -8], value)
        self.met |= {
            ("record", chr(prefix[8]) if value else "tombstone") for value in newest.values()
        }
        return {key: value for key, value in newest.items() if value}

    def attributes(self, snapshot=None):
        found = self.records(bytes(8) + b"A", snapshot)
        self.met |= {("attribute dtype", text[-1]) for text in found.values() if 0 in text}
        return {
            tuple(key.decode().split("\0")[:2]): value.split(b"\0")[0].decode()
            for key, value in found.items()
        }

    def dropped(self):
        return self.records(bytes(8) + b"D", None)

    def tensors(self, snapshot=None):
        """An array for each dense tensor, and (coordinates, values, fill) for each sparse one.

        Text has either as its codes."""
        found = self.records(bytes(8) + b"T", snapshot)
        return {
            key[:-1].decode(): self.tensor(Bytes(value), snapshot) for key, value in found.items()
        }

    def tensor(self, descriptor, snapshot):
        number = descriptor.take(8)[::-1]
        code, rank, flags = descriptor.int(1), descriptor.int(1), descriptor.int(1)
        sparse = flags & 1
        dtype = np.dtype("i4" if code == STR else DTYPES[code])
        fill = descriptor.element(dtype)
        if flags & TOLERANCE:
            self.met.add(("tolerance", float(descriptor.element("f8"))))
        blocks, _, _ = (descriptor.int(8) for _ in range(3))
        axes = [
            (descriptor.int(8), descriptor.int(8), descriptor.take(descriptor.int(1)))
            for _ in range(rank)
        ]
        origin = np.array([descriptor.int(8) if flags & TRIMMED else 0 for _ in axes], "i8")
        tail = None
        if flags & TAIL:
            tail = Tail(descriptor.int(1), descriptor.int(8), [descriptor.int(8) for _ in axes])
        self.met |= {("flag", flag) for flag in (TRIMMED, TAIL, SCALED) if flags & flag}
        payloads, summaries = (self.records(number + kind, snapshot) for kind in (b"P", b"S"))
        assert payloads.keys() == summaries.keys() and len(payloads) == blocks
        self.met |= {("dtype", dtype.name), ("sparse", sparse)}
        dense, pages = None if sparse else np.full([axis[0] for axis in axes], fill, dtype), []
        for key, payload in payloads.items():
            summary = Bytes(summaries[key])
            assert (summary.int(8), summary.int(4)) == (xxh3(payload), len(payload))
            cells = summary.int(4)
            half = dtype.name.endswith("float16")
            summary.take(8 + 2 * (4 if half else dtype.itemsize) + (16 if dtype.kind == "c" else 8))
            if sparse:
                box = [(summary.int(8), summary.int(8)) for _ in axes]
                at, values = self.page(Bytes(payload), dtype, cells, box)
                pages.append((at - origin, values))
                continue
            extent = [summary.int(4) for _ in axes]
            values = self.decode(Bytes(payload), dtype, cells).reshape(extent)
            place, chunks = np.frombuffer(key, ">i8").copy(), [axis[1] for axis in axes]
            zone = [0] * rank
            if tail and place[0] >= 2**62:
                place[0], chunks, zone[tail.axis] = place[0] - 2**62, tail.chunks, tail.start
            first = place * chunks - origin
            if summary.rest:
                self.met.add(("offset", True))
                first += [summary.int(8) for _ in axes]
            dead = np.maximum(zone - first, 0)
            values = values[tuple(slice(count, None) for count in dead)]
            dense[tuple(map(slice, first + dead, first + dead + values.shape))] = values
        pages = pages or [(np.empty((0, rank), "i8"), np.empty(0, dtype))]
        cells = (*map(np.concatenate, zip(*pages, strict=True)), fill) if sparse else dense
        return Text(cells, *self.dictionary(descriptor, number, snapshot)) if code == STR else cells

    def filters(self, name):
        """The places of a vector's chunks that have a filter, each of which is checked."""
        descriptor = self.records(bytes(8) + b"T", None)[name.encode() + b"\0"]
        values = self.tensor(Bytes(descriptor), None)
        number, code = descriptor[:8][::-1], descriptor[8]
        summaries, found = (self.records(number + kind, None) for kind in (b"S", b"B"))
        places, expected = sorted({key[:8] for key in found}), {}
        for place in places:
            summary = Bytes(summaries[place])
            digest, _, cells = summary.int(8), summary.int(4), summary.int(4)
            parts = np.zeros((-(-cells // 512), 8192), bool)
            for value in values[int.from_bytes(place, "big") * cells :][:cells]:
                high, low = divmod(xxh3(np.float64(value + 0).tobytes()), 2**32)
                parts[high * len(parts) >> 32, (low + np.arange(8) * (low >> 16 | 1)) % 8192] = True
            stamp = ((digest + code + 256 * cells) % 2**64).to_bytes(8, "little")
            for index, bits in enumerate(np.packbits(parts, axis=1, bitorder="little")):
                expected[place + index.to_bytes(8, "big")] = stamp + bits.tobytes()
        assert found == expected
        return [int.from_bytes(place, "big") for place in places]

    def dictionary(self, descriptor, number, snapshot):
        kind, size, digest = descriptor.int(1), descriptor.int(8), descriptor.int(8)
        ends, words = [descriptor.int(4) for _ in range(descriptor.int(1))], []
        for key, value in self.records(number + b"W", snapshot).items():
            assert int.from_bytes(key, "big") == len(words)
            page = Bytes(value)
            stops = [page.int(4) for _ in range(page.int(4))]
            words += [page.rest[start : stop - 1] for start, stop in pairwise([0, *stops])]
        assert len(words) == max(ends, default=0) and size == sum(len(word) + 1 for word in words)
        assert digest == sum(xxh3(word, code) for code, word in enumerate(words)) % 2**64
        index = {}
        for first, end in pairwise([0, *ends]):
            buckets = [[] for _ in range(first, end, 440)]
            for code in range(first, end):
                high, low = divmod(xxh3(words[code]), 2**32)
                buckets[high * len(buckets) >> 32] += low, code
            for place, bucket in enumerate(buckets):
                key = np.array([first, place], ">u8").tobytes()
                index[key] = np.array([len(bucket) // 2, *bucket], "<u4").tobytes()
        assert index == self.records(number + b"X", snapshot)
        return [word.decode() for word in words], kind, ends

    def page(self, data, dtype, count, box):
        columns, runs, marks, presence = self.columns_of_page(data, count, box)

        def column(dtype, count):
            return self.decode(Bytes(next(columns)), np.dtype(dtype), count)

        at = np.tile([low for low, _ in box], (count, 1))
        lengths = column("i4", runs) if runs else None
        for axis, (low, high) in enumerate(box):
            kind = None if low == high else "i4" if high - low + 1 < 2**31 else "i8"
            self.met.add(("gaps", kind))
            by_run = runs and axis == 0
            if kind:
                gaps = column(kind, runs if by_run else count).tolist()
                own = [low + total % (high - low + 1) for total in accumulate(gaps)]
                at[:, axis] = np.repeat(own, lengths if by_run else 1)
        assert marks in (None, (at[4095:-1:4096] - [low for low, _ in box]).ravel().tolist())
        self.check_presence(
            presence, (at[:, -1] - box[-1][0]).tolist(), box[-1][1] - box[-1][0] + 1
        )
        return at, column(dtype, count)

    def check_presence(self, presence, places, length):
        bits, wanted = 8 * len(presence), set(places)
        if not bits:
            return
        self.met.add(("presence", "exact" if bits >= length else "hashed"))
        if bits < length:
            spread = [place * 0x9E3779B97F4A7C15 % 2**64 for place in wanted]
            hashes = [(s ^ s >> 32) * 0x9E3779B97F4A7C15 % 2**64 for s in spread]
            wanted = {half * bits >> 32 for h in hashes for half in divmod(h, 2**32)}
        assert int.from_bytes(presence, "little") == sum(1 << bit for bit in wanted)

    def columns_of_page(self, data, count, box):
        payload, varying = data.rest, sum(low < high for low, high in box)
        if any(payload[:4]):
            return (data.take(data.int(4)) for _ in range(varying + 1)), 0, None, b""
        _, runs = data.int(4), data.int(4)
        listed = [(data.int(4), data.int(8)) for _ in range(bool(runs) + varying + 2)]
        marks = [data.int(8) for _ in range((count - 1) // 4096 * len(box))]
        assert xxh3(payload[: len(payload) - len(data.rest)]) == data.int(8)
        self.met.add(("index", bool(runs), bool(marks)))
        *columns, presence = [data.take(size) for size, _ in listed]
        assert xxh3(presence) == listed[-1][1]
        for column, (_, check) in zip(columns, listed):
            numbers = {5: 13 + int.from_bytes(column[1:5], "little"), 6: 1}.get(column[0], 0)
            assert check == xxh3(column[-64:] if column[numbers] == 4 else column)
        return iter(columns), runs, marks, presence

    def decode(self, data, dtype, count):
        tag = data.int(1)
        self.met.add(("tag", tag))
        if tag < 2:
            return np.resize(np.frombuffer(data.rest, dtype), count)
        if tag == 5:
            return self.scaled(data, dtype, count)
        if tag == 7:
            distinct, size = data.int(2), data.int(4)
            table = self.decode(Bytes(data.take(size)), dtype, distinct)
            return table[self.decode(data, np.dtype("u2"), count)]
        if tag == 6:
            return self.decode(data, np.dtype("f4"), count).astype(dtype)
        parts = 2 if dtype.kind == "c" else 1
        size = dtype.itemsize // parts
        lanes = (
            self.zstandard(data, size, count * parts)
            if tag == 3
            else self.packed(data, size, count * parts, checked=tag == 4)
        )
        return np.array([lane % 2 ** (8 * size) for lane in lanes], f"u{size}").view(dtype)

    def scaled(self, data, dtype, count):
        size, check = data.int(4), data.int(8)
        head = Bytes(data.take(size))
        assert xxh3(head.rest) == check

        def column(dtype, count):
            part = Bytes(head.take(head.int(4)))
            return self.decode(part, np.dtype(dtype), count) if count else np.empty(0, dtype)

        scales = [(head.int(1), head.element("f8"), head.element("f8")) for _ in range(head.int(2))]
        lane, base, blank = head.int(1), head.int(4), head.element(dtype)
        pieces, strays = head.int(4), head.int(4)
        ends, chosen = column("u4", pieces), column("u2", pieces)
        lanes = self.decode(data, np.dtype(f"u{lane}"), count)
        whole, values = (lanes + np.uint32(base)).view("i4"), np.empty(count, dtype)
        for (first, end), which in zip(pairwise([0, *ends]), chosen, strict=True):
            single, factor, offset = scales[which]
            real = np.float32 if single else np.float64
            with np.errstate(over="ignore"):
                values[first:end] = whole[first:end].astype(real) * real(factor) + real(offset)
            self.met.add(("single", single))
        values[lanes == 2 ** (8 * lane) - 1] = blank
        places = column("u4", strays)
        values[places] = column(dtype, strays)
        self.met |= {("numbers", lane), ("pieces", pieces > 1), ("strays", strays > 0)}
        return values

    def rice(self, data, count, lag):
        mask, holes = data.int(1), []
        self.met.add(("rice mask", mask))
        if mask == 2:
            return [0xFFFF] * count
        in_hole = False
        while mask and len(holes) < count:
            while (part := data.int(1)) == 255:
                holes += [in_hole] * part
            holes, in_hole = holes + [in_hole] * part, not in_hole
        holes = holes or [False] * count
        inertia, left, least, bits = data.int(1), data.int(2), data.int(1), data.int(1)
        self.met.add(("inertia", inertia))
        batches = -(-holes.count(False) // 32)
        codes = [least + code for _ in range(0, batches, 16) for code in data.pack(bits)][:batches]
        lows = [data.pack(code - 1) + data.pack(code - 1) if code else None for code in codes]
        stream = np.unpackbits(np.frombuffer(data.take(len(data.rest)), "u1"), bitorder="little")
        highs = iter((np.diff(np.flatnonzero(stream), prepend=-1) - 1).tolist())
        naturals = (
            (next(highs) << code - 1) + batch[k] if code else 0
            for code, batch in zip(codes, lows, strict=True)
            for k in range(32)
        )
        head, slopes, lanes = count if inertia == 4 else -(-lag // 32) * 32, [], []
        for i, hole in enumerate(holes):
            natural = 0 if hole else next(naturals)
            r = natural >> 1 ^ -(natural & 1)
            above = 0 if i < head else slopes[i - lag]
            slopes.append(signed((r << inertia if i < head else above + r) % 2**16, 16))
            left += r + (above >> inertia)
            lanes.append(0xFFFF if hole else left)
        return lanes

    def zstandard(self, data, size, count):
        planes, lag = data.int(1), data.int(2)
        self.met.add(("zstandard", planes, min(lag, 2)))
        out = ctypes.create_string_buffer(size * count)
        assert zstd.ZSTD_decompress(out, Size(len(out)), data.rest, Size(len(data.rest))) == len(
            out
        )
        plain = np.frombuffer(out, "u1").reshape(size, count).T.tobytes() if planes else out
        x = np.frombuffer(plain, f"u{size}").tolist()
        for i in range(lag if planes and lag else count, count):
            x[i] = x[i - lag] + (x[i] >> 1 ^ -(x[i] & 1))
        return x

    def packed(self, data, size, count, checked):
        whole = data.rest
        predictor, lag, dominant = data.int(1), data.int(2), data.int(size)
        self.met.add(("lane", size))
        starts = range(0, count, 4096)
        ends = [0, *(data.int(4) for _ in starts)]
        of_header, lanes, checks = xxh3(whole[: len(whole) - len(data.rest)], 0), [], []
        for start, length in zip(starts, np.diff(ends), strict=True):
            segment = Bytes(data.take(length))
            checks += [(xxh3(segment.rest, 0) + of_header) % 2**64] * checked
            lanes += self.segment(segment, size, min(count - start, 4096), predictor, lag, dominant)
            assert not segment.rest
        data.take(16)
        assert [data.int(8) for _ in checks] == checks and not data.rest
        return lanes

    def segment(self, data, size, count, predictor, lag, dominant):
        if predictor == 6:
            return self.rice(data, count, lag)
        mask = data.int(1)
        self.met.add(("mask", mask))
        if mask == 0:
            return self.kept(data, size, count, predictor, lag)
        if mask == 2:
            return [dominant] * count
        groups = -(-count // 16)
        mixed, full = (data.int(-(-groups // 8)) for _ in range(2))
        words = [data.int(2) if mixed >> g & 1 else 0xFFFF * (full >> g & 1) for g in range(groups)]
        self.met |= {("word", {0: "none", 0xFFFF: "full"}.get(word, "mixed")) for word in words}
        marked = [words[i // 16] >> i % 16 & 1 for i in range(count)]
        predictor = predictor if predictor in (1, 5) else 3
        kept = iter(self.kept(data, size, marked.count(0), predictor, lag))
        return [dominant if mark else next(kept) for mark in marked]

    def kept(self, data, size, count, predictor, lag):
        groups, bits = -(-count // 16), 8 * size
        self.met.add(("predictor", predictor))
        form, scale, base = data.int(1), signed(data.int(2), 16), data.int(size)
        least, width_bits = data.int(1), data.int(1)
        widths = [least + w for _ in range(0, groups, 16) for w in data.pack(width_bits)][:groups]
        residuals = [r for width in widths for r in data.residuals(width)][:count]
        x = [one % 2**bits for one in predict(predictor, lag, base, residuals)]
        self.met |= {("form", form, size if form >= 2 else 0), ("wide", max(widths) > 32)}
        if form >= 2:
            x = [signed(one, bits) for one in x]
            whole = np.array([-float(~n) if form == 4 and n < 0 else n for n in x], f"f{size}")
            divisor = whole.dtype.type(10**scale if scale >= 0 else -scale)
            floats = np.ldexp(whole, scale) if form == 2 else whole / divisor
            return floats.view(f"u{size}").tolist()
        return [one >> 1 << scale | one << bits - 1 if form else one << scale for one in x]
