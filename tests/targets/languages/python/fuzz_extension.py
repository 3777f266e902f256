import sys

import atheris
import native_records


@atheris.instrument_func
def call_extension(data):
    native_records.read(data)


atheris.Setup(sys.argv, call_extension)
atheris.Fuzz()
