"""This package has three planted bugs. One is in a module that only some inputs import."""

import json


class Reader:
    def __init__(self, data):
        self.data = data

    def read_name(self):
        if self.data.startswith(b"name=admin"):
            raise PermissionError("the name is reserved")  # FIXED

    def read_document(self):
        if self.data[:5] == b"json:":
            json.loads(self.data[5:].decode("latin-1"))


def read(data):
    reader = Reader(data)
    reader.read_name()
    reader.read_document()
    if data[:4] in (b"none", b"late"):
        from records import numbers

        numbers.read(data[4:])
    # NEW_BUG assert not data.startswith(b"flag")


def never_called():
    return 1
