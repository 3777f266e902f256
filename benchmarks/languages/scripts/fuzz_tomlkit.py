import contextlib
import sys

import atheris

with atheris.instrument_imports():
    import tomlkit


def test_one_input(data):
    with contextlib.suppress(Exception):
        tomlkit.dumps(tomlkit.parse(data))


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
