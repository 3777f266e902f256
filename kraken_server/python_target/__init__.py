"""The code that runs inside a Python target, and stands in for Atheris there.

The target's interpreter is not Kraken's. So this package imports only the standard library and
itself, and works on Python 3.9 and later. executor/python holds the engine's side.
"""
