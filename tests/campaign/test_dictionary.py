import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kraken_server.campaign.dictionary import parse_dictionary

TEXT = (
    '# words\r\nkw@2="if"\r\n\r\n "a\\x00\\\\\\"" \r\nbare\r\n""\r\n"\\000"\r\nx = "a=b" # why\r\n'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_good_lines_load_and_bad_ones_are_numbered(encoding):
    assert parse_dictionary(TEXT.encode(encoding)) == ([b"if", b'a\0\\"', b"a=b"], [5, 6, 7])


@settings(derandomize=True, database=None)
@given(st.binary(min_size=1, max_size=255))
def test_any_token_can_be_written(token):
    line = '"' + "".join(f"\\x{byte:02x}" for byte in token) + '"'
    assert parse_dictionary(line.encode()) == ([token], [])
