"""`python -m benchmarks.make_seeds` rewrites the committed binary seeds. It needs ffmpeg."""

import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.programs import RECIPES
from benchmarks.seed_fonts import font

_SIDE = 16  # pixels
_LIBRARY = b"extern int step; int total = 1; int add(int n) { return total += n * step; }"


def tiff(bits: int, samples: int, photometric: int, packed: bool) -> bytes:
    """Returns an image of one strip, which is raw or else in PackBits."""
    width = _SIDE * bits * samples // 8
    rows = [bytes((7 * x + 16 * y) % 256 for x in range(width)) for y in range(_SIDE // 2)]
    strip = b"".join(bytes([width - 1]) + row if packed else row for row in rows)
    tags = {
        256: _SIDE,  # ImageWidth
        257: len(rows),  # ImageLength
        258: bits,  # BitsPerSample
        259: 32773 if packed else 1,  # Compression
        262: photometric,
        273: 8,  # StripOffsets
        277: samples,  # SamplesPerPixel
        278: len(rows),  # RowsPerStrip
        279: len(strip),  # StripByteCounts
        284: 1,  # PlanarConfiguration
    }
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(strip))
    return header + strip + struct.pack("<H", len(tags)) + entries + bytes(4)


def jpeg(sampling: Sequence[int], progressive: bool) -> bytes:
    """Returns an image whose components have these sampling factors, in both directions.

    Each Huffman table has the symbols 0 to 7, and a symbol's code is its number in four bits.
    """
    dc, ac = "0011" + "101", "0010" + "11" + "0001" + "0" + "0000"  # 5; then 3, -1 and the end
    ids = range(1, len(sampling) + 1)
    units = (_SIDE // (8 * max(sampling))) ** 2
    blocks = [units * factor**2 for factor in sampling]
    frame = struct.pack(">BHHB", 8, _SIDE, _SIDE, len(sampling))
    frame += b"".join(bytes([i, 0x11 * sampling[i - 1], 0]) for i in ids)
    table = bytes([0, 0, 0, 8, *bytes(12), *range(8)])
    head = _segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0") + _segment(0xDB, bytes([0, *range(8, 72)]))
    head += _segment(0xC2 if progressive else 0xC0, frame)
    head += _segment(0xC4, b"\x00" + table + b"\x10" + table)
    if progressive:
        scans = _scan(ids, 0, 0, dc * sum(blocks))
        scans += b"".join(_scan([i], 1, 63, ac * blocks[i - 1]) for i in ids)
    else:
        scans = _scan(ids, 0, 63, (dc + ac) * sum(blocks))
    return b"\xff\xd8" + head + scans + b"\xff\xd9"


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _scan(ids: Sequence[int], first: int, last: int, bits: str) -> bytes:
    header = bytes([len(ids), *(byte for i in ids for byte in (i, 0)), first, last, 0])
    bits += "1" * (-len(bits) % 8)
    data = int(bits, 2).to_bytes(len(bits) // 8)
    return _segment(0xDA, header) + data.replace(b"\xff", b"\xff\0")


def compile_elf(name: str, *flags: str) -> None:
    path = RECIPES / "readelf" / "seeds" / name
    command = ["clang", "-O1", "-fPIC", "-fno-ident", *flags, "-xc", "-", "-o", str(path)]
    subprocess.run(command, input=_LIBRARY, check=True)
    path.chmod(0o644)


def encode(source: str, options: str) -> bytes:
    """Returns what ffmpeg makes of one of its own generated signals."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, *options.split()]
        subprocess.run([*command, "-bitexact", output], check=True)
        return output.read_bytes()


def main() -> None:
    click, tone = "sine=900:r=8000:d=0.004", "sine=900:r=22050:d=0.08"
    video, av1 = "testsrc2=s=64x48:r=10:d=0.3", "-c:v libaom-av1 -threads 1 -crf 55 -f obu"
    seeds = {
        "tiffcp/seeds/bilevel.tif": tiff(1, 1, photometric=0, packed=False),
        "tiffcp/seeds/grey.tif": tiff(8, 1, photometric=1, packed=True),
        "tiffcp/seeds/rgb.tif": tiff(8, 3, photometric=2, packed=False),
        "djpeg/seeds/grey.jpg": jpeg([1], progressive=False),
        "djpeg/seeds/colour.jpg": jpeg([2, 1, 1], progressive=False),
        "djpeg/seeds/progressive.jpg": jpeg([1, 1, 1], progressive=True),
        "libsndfile/seeds/stereo.wav": encode(click, "-ac 2 -metadata title=Seed -f wav"),
        "libsndfile/seeds/mono.aiff": encode(click, "-c:a pcm_s24be -f aiff"),
        "libsndfile/seeds/mulaw.au": encode(click, "-c:a pcm_mulaw -f au"),
        "faad2/seeds/mono.aac": encode(tone, "-c:a aac -b:a 16k -f adts"),
        "faad2/seeds/stereo.aac": encode(tone, "-ac 2 -c:a aac -b:a 24k -f adts"),
        "dav1d/seeds/8-bit.obu": encode(video, f"-pix_fmt yuv420p {av1}"),
        "dav1d/seeds/10-bit.obu": encode(video, f"-pix_fmt yuv444p10le {av1}"),
        "harfbuzz/seeds/truetype.ttf": font(is_truetype=True),
        "harfbuzz/seeds/cff.otf": font(is_truetype=False),
    }
    for name, data in seeds.items():
        (RECIPES / name).write_bytes(data)
    compile_elf("object.elf", "-c", "-g", "-fdebug-compilation-dir=.")
    compile_elf("library.elf", "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro")


if __name__ == "__main__":
    main()
