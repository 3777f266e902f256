"""This folder is first on a target's PYTHONPATH, so that `import atheris` gets Kraken's version."""

import importlib
import os
import sys
import types

_package = sys.modules["kraken_target"] = types.ModuleType("kraken_target")
_package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
sys.modules["atheris"] = importlib.import_module("kraken_target.api")
