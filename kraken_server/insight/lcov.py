"""Coverage as an lcov tracefile. Its counts are of inputs, not of runs."""

import os
from collections import defaultdict
from collections.abc import Iterator

from kraken_server.insight.sources import is_system_file
from kraken_server.insight.survey import NO_FILE, Survey


def write_lcov(survey: Survey) -> str:
    branches = defaultdict(list)
    for block, choice in enumerate(survey.atlas.choices):
        if choice:
            branches[survey.scope_files[choice[0]]].append((choice[1], block))
    files = (file for file in survey.file_scopes if file != NO_FILE and not is_system_file(file))
    return "".join(f"{row}\n" for file in files for row in _record(survey, file, branches[file]))


def _record(survey: Survey, file: str, branches: list[tuple[int, int]]) -> Iterator[str]:
    yield "TN:"
    yield f"SF:{os.path.join(survey.sources.root or '', file)}"
    functions: dict[str, tuple[int, int]] = {}
    for scope in survey.file_scopes[file]:
        name, _, line = survey.atlas.scopes[scope]
        inputs = max(survey.scope_lines[scope].values(), default=0)
        name = name.replace(",", ";")  # a comma ends the field
        functions[name] = max(functions.get(name, (0, 0)), (inputs, line))
    yield from (f"FN:{line},{name}" for name, (_, line) in functions.items())
    yield from (f"FNDA:{inputs},{name}" for name, (inputs, _) in functions.items())
    yield from _totals("FN", [inputs for inputs, _ in functions.values()])
    taken = []
    for line, block in sorted(branches):
        for number, arm in enumerate(survey.atlas.successors[block]):
            taken.append(int(survey.reach[arm]) if survey.reach[block] else 0)
            yield f"BRDA:{line},{block},{number},{taken[-1] if survey.reach[block] else '-'}"
    yield from _totals("BR", taken)
    lines = survey.file_lines(file)
    yield from (f"DA:{line},{inputs}" for line, inputs in lines.items())
    yield from _totals("L", list(lines.values()))
    yield "end_of_record"


def _totals(prefix: str, counts: list[int]) -> list[str]:
    return [f"{prefix}F:{len(counts)}", f"{prefix}H:{sum(map(bool, counts))}"]
