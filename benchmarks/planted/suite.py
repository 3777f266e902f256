"""The planted bugs, with inputs that reach each in different ways."""

import struct
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(__file__).parent / "programs"


class Planted(NamedTuple):
    program: str
    title: str  # as Kraken should give it
    sanitizer: str  # that is needed to see it
    inputs: tuple[bytes, ...]


def _archive(tag: bytes, body: bytes) -> bytes:
    size, total = (struct.pack("<H", number) for number in (len(body), sum(body)))
    return b"ARCH\2\1" + tag + size + body + total


def _frame(kind: int, readings: bytes) -> bytes:
    return b"\xa5\x5a" + struct.pack("<IB", kind, len(readings)) + readings


def _in_archive(title: str, sanitizer: str, **bodies: bytes) -> Planted:
    inputs = tuple(_archive(tag.encode(), body) for tag, body in bodies.items())
    return Planted("archive.c", title, sanitizer, inputs)


def _in_script(title: str, sanitizer: str, *texts: str) -> Planted:
    return Planted("script.c", title, sanitizer, tuple(text.encode() for text in texts))


def _in_scene(title: str, sanitizer: str, *texts: str) -> Planted:
    return Planted("scene.cpp", title, sanitizer, tuple(text.encode() for text in texts))


def _in_sensor(function: str, *frames: tuple[int, bytes]) -> Planted:
    title = f"use-of-uninitialized-value in {function}"
    return Planted("sensor.c", title, "memory", tuple(_frame(*frame) for frame in frames))


_PAIR = b"\x18" + b"p" * 44
_EDITOR = "scene::Editor"

# fmt: off
# In the order of their numbers in the programs, from 1.
BUGS = [
    _in_archive("heap-buffer-overflow in keep_name", "address",
                FILE=b"\x31" + b"n" * 49, LINK=b"\0" + b"n" * 200),
    _in_archive("stack-buffer-overflow in join_path", "address", LINK=_PAIR, FOLD=_PAIR),
    _in_archive("fpe in show_ratio", "", FILE=b"\0\x70\x11\1\0", INDX=b"\x56\x34\x12\0"),
    _in_archive("heap-buffer-overflow in read_attribute", "address",
                FILE=b"\0\0\0\0\0UT\x03", INDX=b"\0\0\0\0UT\x09"),
    _in_archive("timeout in skip_blocks", "", DATA=b"\0\xb0", TAIL=b"\xb1\xb0"),
    _in_archive("out-of-memory in unpack_runs", "", DATA=b"\x08R\xff\xff\xff", TAIL=b"R\0\xf0\xff"),
    _in_archive("memory-leak in read_comment", "address", FOLD=b"\x08utf-16:x", TAIL=b"utf-16:xyz"),
    _in_script("abort in rotate", "", "1 2 3 rotate", "1 2 3 4 cycle"),
    _in_script("signed-integer-overflow in multiply", "undefined",
               "99999 99999 times", "70000 square"),
    _in_script("invalid-shift-exponent in shift", "undefined", "1 32 shift", "32 bit"),
    _in_script("global-buffer-overflow in read_register", "address", "10 load", "1 " * 10 + "peek"),
    _in_script("abort in set_radix", "", "1 1 1 36 radix", "1 1 1 26 letters"),
    _in_script("abort in set_precision", "", "-1 305 precision", "-1 610 scale"),
    _in_script("timeout in count_down", "", "1500 0 count", "1500 wait"),
    _in_script("segv in forget", "", "define a end forget b", "define a end reset"),
    _in_script("stack-overflow in run", "", "define a a end a", "define a twice a end a"),
    _in_scene("heap-buffer-overflow in scene::Palette::paint", "address",
              "grey a 512", "colour a 512"),
    _in_scene(f"memory-leak in {_EDITOR}::add", "address",
              "add a 1\nadd a 4096", "clone b 1\nclone b 4096"),
    _in_scene(f"heap-use-after-free in {_EDITOR}::weigh", "address",
              "add a 1\nselect a 0\nremove a 0\nmove a 2",
              "add b 1\nselect b 0\nprune b 0\nweigh b 0"),
    _in_scene(f"abort in {_EDITOR}::enterLayer", "", "layer top 40", "raise top 81"),
    _in_scene(f"double-free in {_EDITOR}::write", "", "export svg -200", "print svg -999"),
    _in_scene(f"stack-use-after-scope in {_EDITOR}::label", "address",
              "label auto 10", "title auto 50"),
    _in_scene(f"ill in {_EDITOR}::freeze", "", "clone a -77\nfreeze a 0", "clone b -77\nlock b 0"),
    _in_sensor("check_last", (0x7B0057ED, bytes(12)), (0x57A70500, bytes(15))),
    _in_sensor("apply_offset", (0x0C411B8A, b"\x96\x96\0"), (0x0E5E7001, b"\0\0\xc8\x64\0")),
]
# fmt: on
