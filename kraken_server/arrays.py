"""Loads NumPy without the thread per core that its BLAS would start, and Kraken never uses."""

import importlib
import os

_VARIABLE = "OPENBLAS_NUM_THREADS"


def load_numpy() -> None:
    """Call it before anything imports NumPy. Targets do not inherit the setting."""
    if _VARIABLE not in os.environ:
        os.environ[_VARIABLE] = "1"
        importlib.import_module("numpy")
        del os.environ[_VARIABLE]
