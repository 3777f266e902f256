"""An Atheris script for Kraken's own parsers. Its last argument chooses one of them."""

import io
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["kraken_server", "unidiff", "dpkt"]):
    from kraken_server.corpus.captures import read_capture
    from kraken_server.diff.patch import parse_patch
    from kraken_server.errors import KrakenError
    from kraken_server.ipc import parts
    from kraken_server.ipc.option_input import OptionInput
    from kraken_server.options.sources import Help, is_name


def patches(data):
    with suppress(KrakenError):
        for file in parse_patch.__wrapped__(data.decode(errors="replace")):
            if max(file.lines, default=0) < 1000:
                source = file.quoted_source()
                assert file.first_mismatch(source) is None
                assert len(file.undo(source)[1]) == len(file.hunks)


def help_text(data):
    text = Help(data.decode("ascii", "replace"))
    for name in text.names[:5]:
        assert is_name(name)
        assert name not in text.aliases_of(name)
        assert all(hint.isascii() for hint in text.hints_for([name]))


def captures(data):
    flows, problem = read_capture(io.BytesIO(data), "auto:7070")
    assert flows or problem
    assert all(flow and all(flow) for flow in flows)


def packed_inputs(data):
    assert parts.join(parts.split(data)) == data
    assert parts.join_messages(parts.split_messages(data)) == data
    assert parts.attach(*parts.detach(data)) == data
    assert len(parts.shorten(data, 3)) <= len(data)
    parsed = OptionInput.parse(data)
    assert len(parsed.words("input")) >= len(parsed.options)
    assert OptionInput.parse(parsed.pack()).options == parsed.options or not parsed.options


if __name__ == "__main__":
    atheris.Setup(sys.argv[:-1], globals()[sys.argv[-1]])
    atheris.Fuzz()
