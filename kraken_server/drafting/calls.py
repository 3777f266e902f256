"""Lists the calls that are worth trying, each with its variants in the order to try them in."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice

from kraken_server.drafting import vocabulary as words
from kraken_server.drafting.api import Api, Function, Kind, Style, Type, words_of
from kraken_server.drafting.arguments import (
    CallBuilder,
    Caution,
    Choices,
    MissingObjectError,
    UnsupportedError,
    ways_to_take_input,
)
from kraken_server.drafting.reach import Reach
from kraken_server.drafting.steps import Chain, Origin, Step

Variants = list[Chain]  # These are ways to make one call. The first that works is kept.

_MOST_RELEASES = 3
_MOST_HELPERS = 2  # the most objects that are made for one call
_SUCCESS_WORDS = {"ok", "success", "succeeded", "noerror"}
REPEAT = "for (int $v = 1 + take_byte() % 32; $v > 0; $v--) {"
_ITERATE = "for (int $v = 0; $v < 1000; $v++) {"


class Calls:
    """The calls that drafts could make to one API."""

    def __init__(self, api: Api, reach: Reach) -> None:
        self.api, self.reach = api, reach
        self.makers: dict[str, Chain] = {}  # These chains are known to make an object of a type.
        self.unsupported: dict[Function, str] = {}
        self.functions = []
        for function in api.functions:
            if unwanted := function.words & words.UNWANTED:
                self.unsupported[function] = f"Drafts avoid functions named `{min(unwanted)}`."
            elif not self._only_releases(function):
                self.functions.append(function)
        self.taking = cache(self._taking)

    @cached_property
    def wanted_types(self) -> set[str]:
        """The types of object that any function takes."""
        return {p.type.key for f in self.functions for p in f.parameters if p.type.is_object}

    def making(self) -> Iterator[tuple[str, Variants]]:
        """Yields calls that make an object with no input, each with that object's type."""
        creators = [
            each
            for each in self.functions
            if each.style is Style.CONSTRUCTOR or each.words & words.CREATORS
            if not any(ways.as_path for ways in ways_to_take_input(each))
        ]
        for function in sorted(creators, key=lambda f: (len(f.parameters), len(f.short_name))):
            cautions = (Caution.CONSTANT, Caution.CONSTANT_TEXT)
            choices = [Choices(caution=each, fills_struct=True) for each in cautions]
            variants = self._variants(function, (), choices, is_owner=True)
            product = variants[0][-1].product if variants else None
            is_made = product and (
                product.origin is Origin.RESULT or function.words & words.INITIALISERS
            )
            if product and is_made and product.type.is_object and not product.type.is_const:
                yield product.type.key, variants

    def entries(self, function: Function) -> Iterator[Variants]:
        """Yields the calls that give a function the input, or else only the input's arguments."""
        for way in list(ways_to_take_input(function)) or [Choices()]:
            for choices in self._alternatives(function, way):
                cautions = (Caution.FREE, Caution.CAREFUL, Caution.CONSTANT, Caution.CONSTANT_TEXT)
                listed = [replace(choices, caution=each) for each in cautions]
                listed.insert(1, replace(choices, fills_struct=True))
                variants = self._variants(function, (), listed, is_owner=True)
                last = variants[0][-1] if variants else None
                # A function with no object and no result could only change global state.
                is_setter = len(variants[0]) == 1 and function.words & words.SETTERS if last else 0
                # To look something up in an empty object shows little.
                is_query = last and variants[0][1:] and function.words & words.QUERIES
                if (
                    last
                    and not is_query
                    and (last.takes_input or last.takes_arguments)
                    and not is_setter
                ):
                    yield variants

    def uses(self, function: Function, chain: Chain, subject: int) -> Iterator[Variants]:
        """Yields the calls that pass the object of one of a chain's steps to a function."""
        product = chain[subject].product
        assert product
        if function.words & {"load", "parse", "open"} and _takes_whole_input(function):
            return  # It would read a second input into an object that has one.
        for choices in self._alternatives(function, Choices(subject=subject)):
            careful = replace(choices, caution=Caution.CAREFUL)
            listed = [choices, replace(choices, fills_struct=True)]
            listed += [
                replace(careful, counter=each) for each in self._counters(product.type, function)
            ]
            if variants := self._variants(function, chain, [*listed, careful], is_owner=False):
                yield variants

    def with_tests(self, chain: Chain) -> Variants:
        """Returns a chain with each way to test whether its last call has succeeded."""
        tests = self._tests_of_success(last := chain[-1])
        return [(*chain[:-1], replace(last, success=each, catches=False)) for each in tests]

    def _taking(self, given: Type) -> list[Function]:
        """Returns the functions to which an object can be passed."""
        return [
            f for f in self.functions if any(self.api.fits(given, p.type) for p in f.parameters)
        ]

    def _alternatives(self, function: Function, choices: Choices) -> list[Choices]:
        """Whether a callback's 0 means "go on" or "stop" shows only in the coverage."""
        results = (each.type.signature[:1] for each in function.parameters)
        if any(result and result[0].kind is not Kind.VOID for result in results):
            return [choices, replace(choices, callbacks_return=1)]
        return [choices]

    def _counters(self, given: Type, function: Function) -> list[Function]:
        if not any(each.type.is_number for each in function.parameters):
            return []
        found = [
            each
            for each in self.taking(given)
            if each.words & words.COUNTERS and each.result.is_number and len(each.parameters) == 1
        ]
        return sorted(found, key=lambda each: -len(each.words & function.words))[:2]

    def _variants(
        self, function: Function, chain: Chain, listed: list[Choices], is_owner: bool
    ) -> Variants:
        found: dict[Chain, None] = {}
        for choices in listed:
            try:
                *start, step = self._extend(function, chain, choices)
            except UnsupportedError as error:
                self.unsupported.setdefault(function, str(error))
                continue
            step = replace(step, catches=bool(chain) and self.reach.may_throw(function.symbol))
            if chain and step.takes_arguments and function.words & words.ADDERS:
                step = replace(step, loop=REPEAT)
            elif chain and function.words & words.ITERATORS and _advances(step):
                step = replace(step, loop=_ITERATE)
            needs_test = is_owner or step.loop == _ITERATE or _fills_struct(step)
            for success in self._tests_of_success(step) if needs_test else [""]:
                for variant in self._with_releases(
                    replace(step, success=success), len(start), is_owner
                ):
                    found[*start, variant] = None
        return list(found)

    def _extend(self, function: Function, chain: Chain, choices: Choices) -> Chain:
        """Adds a call to a chain, after the steps that make the objects which it lacks."""
        for _ in range(_MOST_HELPERS + 1):
            makeable = {base for key in self.makers for base in (key, *self.api.record(key).bases)}
            try:
                return (*chain, CallBuilder(self.api, function, chain, choices, makeable).step())
            except MissingObjectError as error:
                wanted = error.wanted.key
                derived = (key for key in self.makers if wanted in self.api.record(key).bases)
                key = wanted if wanted in self.makers else max(derived, key=self._weight_of_class)
                chain = (*chain, *_moved(self.makers[key], len(chain)))
        raise UnsupportedError(function.parameters[-1])

    def _weight_of_class(self, key: str) -> int:
        own = (each for each in self.functions if each.name.startswith(f"{key}::"))
        return self.reach.size_behind([each.symbol for each in own])

    def _tests_of_success(self, step: Step) -> list[str]:
        result = step.function.result
        if step.function.style is Style.CONSTRUCTOR or result.pointers or result.is_reference:
            return [""]
        if result.kind is Kind.BOOL:
            return ["$call"]
        if result.kind is Kind.ENUM:
            for name, _ in result.values:
                said = words_of(name.rpartition("::")[2])
                if _SUCCESS_WORDS & {*said, "".join(said[-2:])}:
                    return [f"$call == {name}"]
            return ["(int)$call == 0", "(int)$call > 0"]
        return ["$call == 0", "$call > 0", "$call >= 0"] if result.kind is Kind.INTEGER else [""]

    def _with_releases(self, step: Step, number: int, is_owner: bool) -> list[Step]:
        """Returns a step with each likely way to free its product, and with none."""
        product, function = step.product, step.function
        if not product or product.origin is Origin.CALLBACK or function.style is Style.FIELD:
            return [step]
        if (
            self.api.is_cxx
            and not product.is_pointer
            and not self.api.record(product.type.key).is_plain
        ):
            return [step]
        if product.type.is_reference and product.origin is Origin.RESULT:
            return [step]
        if product.type.is_const and product.type.kind is not Kind.OBJECT:
            return [step]
        releases = islice(self._releases(step, number), _MOST_RELEASES)
        freeing = [replace(step, release=each) for each in releases]
        if step.success:
            freeing = [
                replace(s, always_releases=always) for s in freeing for always in (False, True)
            ]
        # A leak shows that a pointer must be freed. But a struct may hold memory only at times.
        is_new = (is_owner and not function.words & words.GETTERS) or not product.is_pointer
        return [*freeing, step] if is_new else [step, *freeing]

    def _releases(self, step: Step, number: int) -> Iterator[str]:
        assert step.product
        made = step.product.type
        found = [each for each in self.api.functions if self._only_releases(each)]
        found.sort(key=lambda each: _order_of_release(each, step.function))
        for function in found:
            first, *others = (each.type for each in function.parameters)
            if made.kind is Kind.OBJECT:
                is_match = first.kind is Kind.OBJECT and first.key == made.key
            else:
                is_match = first.is_buffer
            if is_match and (first.pointers < 2 or step.product.is_pointer):
                subject = "&$out" if first.pointers == 2 else f"${'rp'[first.pointers]}{number}"
                outputs = ("NULL" if self.api.is_cxx else f"&({t.target}){{0}}" for t in others)
                yield f"{function.name}({', '.join([subject, *outputs])});"
        if step.product.is_pointer:
            is_class = self.api.is_cxx and made.kind is Kind.OBJECT
            record = self.api.record(made.key)
            is_flat = made.kind is not Kind.OBJECT or (
                record.is_complete and not record.has_pointers
            )
            yield from ["delete $out;"] if is_class else ["free($out);"] if is_flat else []

    def _only_releases(self, function: Function) -> bool:
        """Says whether a function is named like one that frees its only real argument."""
        if function.style is not Style.FUNCTION or not function.parameters:
            return False
        first, *others = (each.type for each in function.parameters)
        are_outputs = all(t.pointers == 1 and t.kind in (Kind.INTEGER, Kind.ENUM) for t in others)
        is_freed = first.kind is Kind.OBJECT or (first.is_buffer and not first.is_const)
        is_named = not function.words.isdisjoint(words.RELEASES) or any(
            word.endswith(("free", "destroy", "close")) or word.startswith("free")
            for word in function.words
        )
        is_freed &= not function.result.pointers
        return is_freed and are_outputs and is_named and not function.words & {"get", "is", "at"}


def _order_of_release(release: Function, maker: Function) -> tuple[int, int, int]:
    """Prefers the release whose name has the fewest words that the maker's lacks."""
    rank = min((n for n, word in enumerate(words.RELEASES) if word in release.words), default=4)
    return len(release.words - maker.words), rank, len(release.name)


def _takes_whole_input(function: Function) -> bool:
    ways = list(ways_to_take_input(function))
    names = {word for way in ways for word in function.parameters[way.input_at or 0].words}
    return bool(ways) and not names & {"name", "key", "path", "query", "expr"}


def _fills_struct(step: Step) -> bool:
    product = step.product
    return bool(product and product.origin is Origin.ARGUMENT and not product.is_pointer)


def _advances(step: Step) -> bool:
    """Says whether a function named `next` changes its object, so that it can be called again."""
    first = step.function.parameters[0].type
    is_link = step.product and step.product.type.key == first.key
    has_result = step.function.result.kind is not Kind.VOID
    makes_object = bool(step.product and step.product.type.is_object)
    return not first.is_const and not is_link and has_result and makes_object


def _moved(chain: Chain, offset: int) -> Chain:
    """Returns a chain's steps as they are when `offset` other steps come before them."""

    def move(text: str) -> str:
        return re.sub(r"(\$[prm])(\d+)", lambda m: f"{m[1]}{int(m[2]) + offset}", text)

    return tuple(
        replace(
            step,
            arguments=tuple(replace(each, code=move(each.code)) for each in step.arguments),
            release=move(step.release),
        )
        for step in chain
    )
