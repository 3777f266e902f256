"""Reads dictionaries in the format of AFL++ and libFuzzer. A bad line costs only itself."""

import codecs
import os
import re

import aiofiles
import aiofiles.os

from kraken_server.corpus.seed_files import SeedFile, list_seeds
from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.models import Notice
from kraken_server.settings import LONGEST_TOKEN, Settings
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread

_ENTRY = re.compile(rb'[^"]*"((?:\\.|[^\\])*?)"(?:\s+#.*|#[^"]*)?', re.DOTALL)
_PIECE = re.compile(rb'\\x([0-9a-fA-F]{2})|\\([\\"])|(\\)')
_LISTED_LINES = 20


def parse_dictionary(text: bytes) -> tuple[list[bytes], list[int]]:
    """Returns the tokens, and the numbers of the lines that could not be read."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = text.decode("utf-16", errors="replace").encode()
    tokens, bad_lines = [], []
    for number, raw in enumerate(text.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        line = raw.strip()
        if not line or line.startswith(b"#"):
            continue
        entry = _ENTRY.fullmatch(line)
        token = _unescape(entry[1]) if entry else b""
        if 0 < len(token) <= LONGEST_TOKEN:
            tokens.append(token)
        else:
            bad_lines.append(number)
    return tokens, bad_lines


async def load_tokens(settings: Settings) -> tuple[list[bytes], list[Notice]]:
    tokens = [token.encode() for token in settings.tokens]
    notices = []
    paths = list(settings.dictionaries)
    for path in paths:
        if await aiofiles.os.path.isdir(path):
            files = await in_thread(list_seeds, [path])
            paths += sorted(file.path for file in files if file.path.endswith(".dict"))
            raw = [file for file in files if not file.path.endswith(".dict")]
            tokens += await in_thread(_raw_tokens, raw)
            if not files or any(file.size > LONGEST_TOKEN for file in raw):
                fault = f"skipped files over {LONGEST_TOKEN} bytes" if files else "it is empty"
                notices.append(_notice(path, fault, "Put one token in each file, or *.dict files."))
            continue
        found, bad_lines = parse_dictionary(await _read(path))
        tokens += found
        if bad_lines or not found:
            listed = ", ".join(map(str, bad_lines[:_LISTED_LINES]))
            more = " and more" if len(bad_lines) > _LISTED_LINES else ""
            fault = f"skipped line {listed}{more}" if bad_lines else "it holds no tokens"
            remedy = r'Write each token as name="text", with \xNN for other bytes.'
            notices.append(_notice(path, fault, remedy))
    return tokens, notices


def without_level(path: str) -> str:
    """AFL++ takes FILE@LEVEL. All levels load, as the tokens that pay are favoured anyway."""
    return path if os.path.exists(path) else re.sub(r"@\d+$", "", path)


def _raw_tokens(files: list[SeedFile]) -> list[bytes]:
    return [data for file in files if file.size <= LONGEST_TOKEN and (data := file.read())]


def _notice(path: str, fault: str, remedy: str) -> Notice:
    message = f"Dictionary {printable(path)}: {fault}."
    return Notice(code="dictionary", message=message, remedy=remedy)


async def _read(path: str) -> bytes:
    limit = protocol.DICTIONARY_BYTES
    if await aiofiles.os.path.exists(path) and not await aiofiles.os.path.isfile(path):
        raise KrakenError(f"The dictionary {path} is not a file.", "Correct the path.")
    try:
        async with aiofiles.open(path, "rb") as file:
            text = await file.read(limit + 1)
    except OSError as error:
        cause = f"Cannot read the dictionary {path}: {error.strerror}."
        raise KrakenError(cause, "Correct the path.") from None
    if len(text) > limit:
        raise KrakenError(f"The dictionary {path} is larger than 1 MiB.", "Shorten it.")
    return text


def _unescape(text: bytes) -> bytes:
    """Empty if there is an escape that the format lacks."""
    if any(match[3] for match in _PIECE.finditer(text)):
        return b""
    return _PIECE.sub(lambda m: bytes([int(m[1], 16)]) if m[1] else m[2], text)
