import contextlib
import sys

import atheris

with atheris.instrument_imports():
    import yaml


def test_one_input(data):
    with contextlib.suppress(Exception):
        yaml.safe_load(data)


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
