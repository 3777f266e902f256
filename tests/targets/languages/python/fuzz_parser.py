import sys

import atheris

with atheris.instrument_imports():
    import records


def test_one_input(data):
    provider = atheris.FuzzedDataProvider(data)
    records.read(provider.ConsumeBytes(64))


atheris.Setup(sys.argv, test_one_input)
atheris.Fuzz()
