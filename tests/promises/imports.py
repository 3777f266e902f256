"""Lists what a program can import from the public modules. Run it to print that."""

import importlib
import inspect
import re
from typing import TypeVar

PUBLIC = [
    f"kraken_server.{name}" for name in ("client", "errors", "models", "resources", "settings")
]


def _is_ours(module, name, value):
    """Whether the module offers that name, rather than importing it for its own use."""
    if hasattr(module, "__all__"):
        return name in module.__all__
    definition = re.compile(rf"^(?:class |def )?{re.escape(name)}(?: =|:|\()", re.MULTILINE)
    return definition.search(inspect.getsource(module)) and not isinstance(value, TypeVar)


def _members(kind):
    """Returns a class's public methods, fields and enum members, with those that it inherits."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("kraken_server")]
    names = {name for base in ours for name in vars(base)} | set(getattr(kind, "model_fields", ()))
    return {name for name in names if not name.startswith(("_", "model_"))}


def importable():
    """Returns the dotted path of each public name, and of each member of a public class."""
    paths = set()
    for module in map(importlib.import_module, PUBLIC):
        for name, value in vars(module).items():
            if not name.startswith("_") and _is_ours(module, name, value):
                paths.add(place := f"{module.__name__}.{name}")
                if inspect.isclass(value):
                    paths.update(f"{place}.{member}" for member in _members(value))
    return sorted(paths)


if __name__ == "__main__":
    print("\n".join(importable()))
