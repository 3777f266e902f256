import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kraken_server.corpus.dictionary import load_tokens, parse_dictionary
from kraken_server.settings import Settings
from kraken_server.target.preflight import make_absolute

TEXT = (
    '# words\r\nkw@2="if"\r\n\r\n "a\\x00\\\\\\"" \r\nbare\r\n""\r\n"\\000"\r\nx = "a=b" # why\r\n'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_good_lines_load_and_bad_ones_are_numbered(encoding):
    assert parse_dictionary(TEXT.encode(encoding)) == ([b"if", b'a\0\\"', b"a=b"], [5, 6, 7])


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_raw_bytes_come_through_unchanged(mark):
    token = bytes(range(128, 256)) + b"\0\xc3\xa9\xe2\x80\xa8\xc3"
    assert parse_dictionary(mark + b'"' + token + b'"') == ([token], [])


def test_a_damaged_end_of_utf16_costs_only_its_line():
    assert parse_dictionary('"a"\n'.encode("utf-16") + b"\n") == ([b"a"], [2])


def test_odd_names_comments_and_raw_text():
    text = 'a-b.c[1] "é"\n"say "hi""\nx="y" # or "z"\n"\\n"\n"a\\" #"\n'
    assert parse_dictionary(text.encode()) == (["é".encode(), b'say "hi"', b"y", b'a" #'], [4])


def test_folders_levels_and_empty_files(build):
    Path("folder").mkdir()
    for name, text in {
        "folder/raw": 'a"b',
        "folder/x.dict": '"c"',
        "d": 'k@9="d"',
        "e": "",
    }.items():
        Path(name).write_text(text)
    given = Settings(command=[str(build("maze.c"))], dictionaries=["folder", "d@1", "e"])
    tokens, notices = asyncio.run(load_tokens(make_absolute(given)))
    assert sorted(tokens) == [b'a"b', b"c", b"d"]
    assert [notice.message.split("/")[-1] for notice in notices] == ["e: it holds no tokens."]


@given(st.binary(min_size=1, max_size=255))
def test_any_token_can_be_written(token):
    line = '"' + "".join(f"\\x{byte:02x}" for byte in token) + '"'
    assert parse_dictionary(line.encode()) == ([token], [])
