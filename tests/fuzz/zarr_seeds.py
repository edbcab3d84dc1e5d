"""Writes small Zarr stores into the folder that is named, in the form that zarr.c reads."""

import json
import sys
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import zarr
from zarr import codecs

NUMBERS = np.arange(15).reshape(5, 3)
WORDS = np.array([["é", ""], ["ab", "c"]])
BARE_INDEX = {"index_codecs": [codecs.BytesCodec()]}
INNER = codecs.ShardingCodec(chunk_shape=(1, 2), **BARE_INDEX)
OUTER = codecs.ShardingCodec(
    chunk_shape=(2, 2), codecs=[INNER], index_location="start", **BARE_INDEX
)
MARKS = {"_ARRAY_DIMENSIONS": ["y", "x"], "scale_factor": 0.5, "deep": {"a": [1, None]}}
FILTERS = [
    numcodecs.FixedScaleOffset(1, 2, "<f8", "<i2"),
    numcodecs.Delta("<i2"),
    numcodecs.Shuffle(2),
]
COMPRESSORS = "Blosc Zstd GZip Zlib LZ4 BZ2 LZMA CRC32".split()

SEEDS = [
    (3, NUMBERS.astype("u1"), {"serializer": OUTER}),
    (3, NUMBERS.astype("c8"), {"filters": codecs.TransposeCodec(order=(1, 0)), "shards": (8, 2)}),
    (
        3,
        NUMBERS.astype("f4"),
        {"dimension_names": ["y", "x"], "attributes": {"_FillValue": "AAAAAAAA+H8="}},
    ),
    (2, NUMBERS.astype(">i2"), {"order": "F", "attributes": MARKS}),
    (2, NUMBERS.astype("f8"), {"filters": FILTERS}),
    (2, NUMBERS > 3, {"filters": numcodecs.PackBits()}),
    *((2, NUMBERS, {"compressors": getattr(numcodecs, name)()}) for name in COMPRESSORS),
    *(
        (version, values, {})
        for version in (2, 3)
        for values in (
            WORDS,
            WORDS.astype("T"),
            NUMBERS.astype("S2"),
            NUMBERS.astype("M8[M]"),
            NUMBERS.astype("m8[10s]"),
            NUMBERS.astype([("n", "i2"), ("s", "U2")]),
        )
    ),
]


def packed(objects):
    for key, buffer in objects.items():
        data = buffer.to_bytes()
        if key.endswith((".json", ".zarray", ".zattrs", ".zgroup")):
            data = json.dumps(json.loads(data), separators=(",", ":")).encode()
        yield b"%s\n%s\n~~\n" % (key.encode(), data)


warnings.simplefilter("ignore")
for number, (version, values, options) in enumerate(SEEDS):
    store, options = {}, {"compressors": None, "chunks": (4, 2), **options}
    zarr.create_array(store, name="a", data=values, zarr_format=version, **options)
    Path(sys.argv[1], f"seed-{number}").write_bytes(b"".join(packed(store)))
