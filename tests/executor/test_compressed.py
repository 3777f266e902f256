"""The engine reads what Python's compressors write, and they read what the engine writes."""

import ctypes
import gzip
import io
import random
import struct
import subprocess
import zlib

import pytest

from tests.support import ROOT

WRAPPER = """
#include "engine/compressed.h"
static struct compressed_part part;
uint32_t content_of(const uint8_t *input, uint32_t size, uint32_t max_size, uint8_t *out) {
  if (!compressed_find(&part, (struct bytes){input, size}, size / 2, max_size))
    return 0;
  bytes_move(out, part.content, part.content_size);
  return part.content_size;
}
uint32_t pack(const uint8_t *content, uint32_t size, uint8_t *out) {
  struct bytes packed = compressed_pack(&part, (struct bytes){content, size});
  bytes_move(out, packed.data, packed.size);
  return packed.size;
}
"""
ROOM = 1 << 20


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compressed")
    (folder / "wrapper.c").write_text(WRAPPER)
    sources = [ROOT / f"executor/engine/{name}.c" for name in ("compressed", "inflate", "bytes")]
    flags = ["-shared", "-fPIC", "-O1", "-fsanitize=bounds", "-fsanitize-trap=bounds"]
    command = ["clang", *flags, f"-I{ROOT}/executor", "wrapper.c", *sources, "-o", "engine.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "engine.so"))


def call(function, data, *arguments):
    out = ctypes.create_string_buffer(ROOM)
    size = function(data, len(data), *arguments, out)
    return out[:size]


def text(seed, words):
    choose = random.Random(seed)
    vocabulary = [choose.randbytes(choose.randint(1, 9)) for _ in range(300)] + [bytes(600)]
    return b"".join(choose.choices(vocabulary, k=words))


def write_chunk(content, level):
    body = b"IDAT" + zlib.compress(content, level)
    return b"head" + struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def read_chunk(data):
    assert struct.unpack(">I", data[4:8]) == (len(data) - 16,)
    assert struct.unpack(">I", data[-4:]) == (zlib.crc32(data[8:-4]),)
    return zlib.decompress(data[12:-4])


def write_gzip(content, level):
    with gzip.GzipFile("name", "wb", level, file := io.BytesIO(), mtime=0) as stream:
        stream.write(content)
    return file.getvalue()


FORMATS = {
    "zlib": (zlib.compress, zlib.decompress),
    "png": (write_chunk, read_chunk),
    "gzip": (write_gzip, gzip.decompress),
}


@pytest.mark.parametrize("name", FORMATS)
def test_content_is_read_and_replaced(engine, name):
    write, read = FORMATS[name]
    for level in (0, 1, 9):
        for words in (3, 40, 5000):  # These give fixed codes, and then dynamic ones.
            data = write(content := text(level, words), level)
            assert call(engine.content_of, data, ROOM) == content
            for other in (b"", b"x", content[::-1], text(7, 700)):
                assert read(call(engine.pack, other)) == other


def test_an_input_keeps_to_its_limit(engine):
    data = zlib.compress(b"x" * 100)
    assert call(engine.content_of, data, 100) == b""
    assert call(engine.content_of, data, 200) == b"x" * 100
    assert len(call(engine.pack, b"y" * 1000)) == 200


def test_damaged_streams_do_no_harm(engine):
    choose, outcomes = random.Random(1), set()
    for seed in range(2000):
        write, _ = choose.choice(list(FORMATS.values()))
        data = bytearray(write(text(seed % 5, 60), 9))
        data[choose.randrange(len(data))] = choose.randrange(256)
        data = bytes(data[: choose.randrange(2 * len(data))])
        outcomes.add(is_found := bool(call(engine.content_of, data, 4096)))
        assert not is_found or len(call(engine.pack, bytes(5000))) == 4096
    assert outcomes == {False, True}
