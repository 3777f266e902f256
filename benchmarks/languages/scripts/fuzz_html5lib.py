import contextlib
import sys

import atheris

with atheris.instrument_imports():
    import html5lib


def test_one_input(data):
    with contextlib.suppress(Exception):
        html5lib.parse(data)


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
