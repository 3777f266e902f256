"""Writes drafts as C or C++."""

import re
from collections.abc import Iterable, Sequence
from string import Template

from kraken_server.drafting.api import Kind, Style, Type, words_of
from kraken_server.drafting.arguments import declare
from kraken_server.drafting.steps import Argument, Chain, Draft, Origin, Step
from kraken_server.drafting.vocabulary import ITERATORS
from kraken_server.triage.drafts import DRAFT_MARK

HELPERS = "draft.h"
MARK_REACHED = "draft_reached();"

_SIGNATURE = "(const uint8_t *data, size_t size) {"
_CATCH = "catch (...) {"
# A variable cannot have the name of a keyword, or of something that drafts use.
_RESERVED = (
    "data size text path input open close free stdin stdout errno "
    "new delete class this default template namespace operator private public int "
    "char double float long short bool signed unsigned auto register const enum struct union"
)
_FILLERS = {"struct", "const", "t", "s", "ptr", "p", "type"}

Tree = dict[Step, "Tree"]


class Renderer:
    """Writes the functions of one source file."""

    def __init__(self, is_cxx: bool, taken: Iterable[str] = ()) -> None:
        """No variable gets one of the `taken` names, which are the library's."""
        self._is_cxx = is_cxx
        self._taken = {*_RESERVED.split(), *taken}
        self._names: set[str] = set()
        self._callbacks: list[str] = []
        self._callback_count = 0
        self._marked: Chain = ()
        self._is_commented = False

    def harness(self, draft: Draft) -> str:
        """Returns a whole harness."""
        self._is_commented = True
        heading = 'extern "C" ' * self._is_cxx + "int LLVMFuzzerTestOneInput"
        body = self.function(draft, heading)
        first = next((step for chain in draft for step in chain if step.takes_input), None)
        purpose = f"gives the input to {first.function.name}()" if first else "calls the library"
        if len({chain[0] for chain in draft}) > 1:
            purpose = "gives the input to several functions that do not depend on each other"
        elif len(draft) > 1:
            purpose += ", and then uses what that has made"
        comment = [
            f"// {DRAFT_MARK}. Delete this line once someone has reviewed it.",
            f"// It {purpose}.",
        ]
        if _takes_arguments(draft):
            comment.append(f"// The take_ functions read from the input's end. See {HELPERS}.")
        return "\n".join([*comment, *includes([draft]), "", *body, ""])

    def function(self, draft: Draft, heading: str, marked: Chain = ()) -> list[str]:
        """Returns the lines of a function, after those of its callbacks.

        It calls MARK_REACHED when the last step of `marked` has succeeded.
        """
        self._names, self._callbacks, self._marked = set(self._taken), [], marked
        tree: Tree = {}
        for chain in draft:
            branch = tree
            for step in chain:
                branch = branch.setdefault(step, {})
        body = self._steps(tree, (), {})
        if self._is_cxx:
            body = ["try {", *body, f"}} {_CATCH}", "// The library has refused the input.", "}"]
        start, end = _prepare_input(draft, "\n".join(body))
        lines = [*self._callbacks, f"{heading}{_SIGNATURE}", *start, *body, *end, "return 0;", "}"]
        return _indent(lines)

    def _steps(self, tree: Tree, chain: Chain, objects: dict[str, str]) -> list[str]:
        lines: list[str] = []
        is_leaf = False
        for step, children in tree.items():
            own = self._step((*chain, step), children, objects)
            is_apart = lines and self._is_commented and (len(own) > 1 or not is_leaf)
            lines += ["", *own] if is_apart else own
            is_leaf = len(own) == 1
        return lines

    def _step(self, chain: Chain, children: Tree, objects: dict[str, str]) -> list[str]:
        step, product = chain[-1], chain[-1].product
        is_marked = chain == self._marked
        is_used = bool(children or step.release or is_marked or _is_iterator(step))
        is_named = product and (is_used or product.origin is not Origin.RESULT)
        out = ""
        if product and (is_named or step.function.style is Style.CONSTRUCTOR):
            out = self._new_name(_noun(product.name, product.type))
            forms = (
                (out, f"*{out}", f"{out}->") if product.is_pointer else (f"&{out}", out, f"{out}.")
            )
            objects = objects | {
                f"{k}{len(chain) - 1}": v for k, v in zip("prm", forms, strict=True)
            }
        inner = [MARK_REACHED] * is_marked + self._steps(children, chain, objects)
        values = objects | {"out": out}
        before, codes, after = list[str](), list[str](), list[str]()
        for argument in step.arguments:
            own = values | {"v": self._variable(argument, step, out, inner)}
            before += [Template(each).substitute(own) for each in argument.before]
            codes.append(Template(argument.code).substitute(own))
            undone = [Template(each).substitute(own) for each in argument.after]
            if self._is_cxx and undone != ["}"]:
                before += map(self._cleanup, undone)
            else:
                after[:0] = undone
        if product and product.origin is Origin.CALLBACK:
            inner = []
        release = [Template(step.release).substitute(values)] if step.release else []
        lines = [*before, *self._call(step, codes, out, inner, release), *after]
        if step.loop:
            lines = [Template(step.loop).substitute(v=self._new_name("n")), *lines, "}"]
        if step.catches and len(lines) == 1:
            return [f"try {{ {lines[0]} }} {_CATCH}}}"]
        return ["try {", *lines, f"}} {_CATCH}", "}"] if step.catches else lines

    def _call(
        self, step: Step, codes: list[str], out: str, inner: list[str], release: list[str]
    ) -> list[str]:
        """Returns the call, the statements that depend on its success, and the release."""
        function, product = step.function, step.product
        if self._is_cxx:
            release = list(map(self._cleanup, release))
        if function.style is Style.CONSTRUCTOR:
            listed = f"{{{', '.join(codes)}}}" if codes else ""
            return [f"{function.name} {out}{listed};", *inner]
        call, lines, tests = _expression(step, codes), [], []
        if product and product.origin is Origin.RESULT and out:
            spelling = product.type.spelling
            if self._is_cxx and product.type.kind is Kind.OBJECT and len(spelling) > 30:
                spelling = "auto *" if product.is_pointer else "auto &&"
            lines.append(f"{declare(spelling, out)} = {call};")
        elif step.success and (inner or release or _is_iterator(step)):
            tests.append(Template(step.success).substitute(call=call))
        else:
            lines.append(f"{call};")
        is_nullable = bool(product and product.is_pointer and product.origin is not Origin.CALLBACK)
        last: list[str] = []
        if step.always_releases and tests and not self._is_cxx:
            release, last = [], [f"if ({out}) {{", *release, "}"] if is_nullable else release
        body = [*release, *inner] if self._is_cxx else [*inner, *release]
        tests += [out] if is_nullable and (body or _is_iterator(step)) else []
        if not tests:
            return [*lines, *body]
        closing = ["} else {", "break;", "}"] if _is_iterator(step) else ["}"]
        return [*lines, f"if ({' && '.join(tests)}) {{", *body, *closing, *last]

    def _variable(self, argument: Argument, step: Step, out: str, inner: list[str]) -> str:
        """Returns the name for an argument's variable. If that is a callback, this defines it."""
        if not argument.callback:
            is_needed = any("$v" in text or "${v}" in text for text in argument.before)
            return self._new_name(argument.name) if is_needed else ""
        self._callback_count += 1
        name = f"on_{argument.name}"
        name = self._new_name(name) if self._is_commented else f"{name}_{self._callback_count}"
        result, *taken = argument.callback.signature
        names = [f"unused_{number}" for number in range(1, len(taken) + 1)]
        product = step.product
        is_host = product and product.origin is Origin.CALLBACK and taken[:1] == [product.type]
        names[:1] = [out] if is_host else names[:1]
        listed = ", ".join(declare(t.spelling, n) for t, n in zip(taken, names, strict=True))
        body = [
            *(inner if is_host else []),
            *[f"return {argument.returns};"] * bool(argument.returns),
        ]
        self._callbacks += [
            f"static {result.spelling} {name}({listed or 'void'}) {{",
            *body,
            "}",
            "",
        ]
        return name

    def _cleanup(self, statement: str) -> str:
        return f"Cleanup {self._new_name('cleanup')}{{[&] {{ {statement} }}}};"

    def _new_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._names:
            number += 1
            name = f"{wanted}{number}"
        self._names.add(name)
        return name


def includes(drafts: Sequence[Draft]) -> list[str]:
    """Returns the lines that include the helpers, and the headers of these drafts' functions."""
    headers = {step.function.header for draft in drafts for chain in draft for step in chain}
    return [f'#include "{HELPERS}"', "", *(f'#include "{each}"' for each in sorted(headers))]


def _is_iterator(step: Step) -> bool:
    return bool(step.loop and step.function.words & ITERATORS)


def _takes_arguments(draft: Draft) -> bool:
    return any(step.takes_arguments or "take_" in step.loop for chain in draft for step in chain)


def _prepare_input(draft: Draft, body: str) -> tuple[list[str], list[str]]:
    """Returns the statements that put the input in the forms that a body uses, and their ends."""
    start, end = [], []
    used = set(re.findall(r"(?<![\w.>\"])(?:data|text|path)\b", body))
    if _takes_arguments(draft):
        start.append("size = split_arguments(data, size);")
        if re.search(r"\bdata, (\(.*\))?size\b|\bdata \+", body):
            start += ["uint8_t *input = copy_bytes(data, size);", "data = input;"]
            end.append("free(input);")
    if "text" in used:
        start.append("char *text = copy_text(data, size);")
        end.append("free(text);")
    if "path" in used:
        start.append("const char *path = input_path(data, size);")
    return start and [*start, ""], end and ["", *end]


def _expression(step: Step, codes: list[str]) -> str:
    function = step.function
    name, is_member = function.short_name, function.style in (Style.METHOD, Style.FIELD)
    if function.style is Style.FIELD:
        return f"{codes[0]}{name}"
    if (symbol := name.removeprefix("operator")) in ("<<", ">>", "==", "<", "[]"):
        left = codes[0]
        if is_member:
            left = f"(*{left[:-2]})" if left.endswith("->") else left[:-1]
        return f"{left}[{codes[1]}]" if symbol == "[]" else f"({left} {symbol} {codes[1]})"
    if is_member:
        return f"{codes[0]}{name}({', '.join(codes[1:])})"
    return f"{function.name}({', '.join(codes)})"


def _noun(suggested: str, given: Type) -> str:
    """Names a variable after its type."""
    if given.kind is not Kind.OBJECT:
        return suggested or ("string" if given.kind is Kind.BYTE else "buffer")
    own = given.key.partition("<")[0].rpartition("::")[2]
    named = [word for word in words_of(own) if word not in _FILLERS] or ["object"]
    return "_".join(named[-2:]) if named[-1] in _RESERVED.split() else named[-1]


def _indent(lines: list[str]) -> list[str]:
    depth, indented = 0, []
    for line in lines:
        depth -= line.startswith("}")
        indented.append(line and "  " * depth + line)
        depth += line.endswith("{")
    return indented
