"""Reads dictionaries in the format of AFL++ and libFuzzer. A bad line is skipped with a warning."""

import os
import re

from kraken_server.corpus.seed_files import list_seeds
from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.models import Notice
from kraken_server.settings import LONGEST_TOKEN, Settings
from kraken_server.store.files import explain_os_errors
from kraken_server.util.text import decode_text, printable
from kraken_server.util.threads import in_thread

_ENTRY = re.compile(rb'[^"]*"((?:\\.|[^\\])*?)"(?:\s+#.*|#[^"]*)?', re.DOTALL)
_ESCAPE = re.compile(rb'\\x([0-9a-fA-F]{2})|\\([\\"])|(\\)')
_LISTED_LINES = 20


def parse_dictionary(content: bytes) -> tuple[list[bytes], list[int]]:
    """Returns the tokens, and the numbers of the lines that could not be read."""
    # A byte that is not text becomes \xNN, which is the format's own escape for that byte.
    text = decode_text(content, errors="backslashreplace")
    tokens, bad_lines = [], []
    for number, raw in enumerate(text.encode().splitlines(), 1):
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
    """Returns the tokens of the settings and of their dictionaries, and any warnings."""
    return await in_thread(_load_tokens, settings)


def _load_tokens(settings: Settings) -> tuple[list[bytes], list[Notice]]:
    tokens = [token.encode() for token in settings.tokens]
    notices = []
    paths = list(settings.dictionaries)
    for path in paths:
        if os.path.isdir(path):
            files = list_seeds([path])
            paths += sorted(file.path for file in files if file.path.endswith(".dict"))
            raw = [file for file in files if not file.path.endswith(".dict")]
            tokens += filter(None, (file.read() for file in raw if file.size <= LONGEST_TOKEN))
            if not files or any(file.size > LONGEST_TOKEN for file in raw):
                problem = f"skipped files over {LONGEST_TOKEN} bytes" if files else "it is empty"
                remedy = "Put one token in each file, or use *.dict files."
                notices.append(_notice(path, problem, remedy))
            continue
        found, bad_lines = parse_dictionary(_read(path))
        tokens += found
        if bad_lines or not found:
            listed = ", ".join(map(str, bad_lines[:_LISTED_LINES]))
            more = " and more" if len(bad_lines) > _LISTED_LINES else ""
            problem = f"skipped line {listed}{more}" if bad_lines else "it holds no tokens"
            remedy = r'Write each token as name="text", with \xNN for other bytes.'
            notices.append(_notice(path, problem, remedy))
    return tokens, notices


def without_level(path: str) -> str:
    """Removes the level from AFL++'s FILE@LEVEL.

    Tokens of every level are loaded, since the search favours the useful ones anyway.
    """
    return path if os.path.exists(path) else re.sub(r"@\d+$", "", path)


def _notice(path: str, problem: str, remedy: str) -> Notice:
    message = f"Dictionary {printable(path)}: {problem}."
    return Notice(code="dictionary", message=message, remedy=remedy)


def _read(path: str) -> bytes:
    limit = protocol.DICTIONARY_BYTES
    if os.path.exists(path) and not os.path.isfile(path):
        raise KrakenError(f"The dictionary {path} is not a file.", "Correct the path.")
    failure = f"Cannot read the dictionary {path}"
    with explain_os_errors("Correct the path.", failure), open(path, "rb") as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise KrakenError(f"The dictionary {path} is larger than 1 MiB.", "Shorten it.")
    return text


def _unescape(text: bytes) -> bytes:
    """Returns a token's bytes, or no bytes if it has an escape that the format does not allow."""
    if any(match[3] for match in _ESCAPE.finditer(text)):
        return b""
    return _ESCAPE.sub(lambda m: bytes([int(m[1], 16)]) if m[1] else m[2], text)
