import pytest

from kraken_server.models import Frame
from kraken_server.triage.dedup import sign, with_current_forms


def stack(*functions, file="/src/a.c"):
    return [Frame(function=name, file=file, line=1, module="a") for name in functions]


@pytest.mark.parametrize("helper", ["die", "png_fatal_error", "app::panic(char const*)", "die2"])
def test_helpers_that_only_die_are_skipped(helper):
    assert sign("abort", [stack(helper, "parse", "main")]).functions == ("parse",)


@pytest.mark.parametrize("name", ["read_die_tree", "bodies", "abort_transaction"])
def test_other_functions_are_not(name):
    assert sign("abort", [stack(name, "main")]).functions == (name,)


@pytest.mark.parametrize(
    "name",
    [
        "parse(int) const",
        "parse.cold.1",
        "(anonymous namespace)::parse()",
        "parse.llvm.77",
        "parse.avx2",
        "parse.constprop.0.isra.0",
        "parse(int) (.arch_x86-64-v3.1)",
    ],
)
def test_names_survive_a_rebuild(name):
    assert str(sign("segv", [stack(name)])) == "segv:parse"


@pytest.mark.parametrize("name", ["libz.so.1+0x2f10", "a.out+0x40", "_$LT$a..B$GT$::fmt"])
def test_a_dot_elsewhere_in_a_name_stays(name):
    assert sign("segv", [stack(name)]).functions == (name,)


def test_stored_signatures_with_clone_suffixes_still_lead_to_their_bugs():
    stored = {
        "segv:scan.avx2": "a",
        "abort:scan.sse4.2+3": "b",
        "stack-overflow:walk.avx2,walk.default,walk2": "c",
        "fpe:scan.avx2": "d",
        "fpe:scan": "e",
        "segv:libz.so+0x10": "f",
        "segv:": "g",
    }
    added = {"segv:scan": "a", "abort:scan+3": "b", "stack-overflow:walk,walk2": "c"}
    assert with_current_forms(stored) == stored | added


def test_a_race_is_its_two_functions_and_has_no_parts():
    one, other = stack("put", "serve"), stack("get", "put", "serve")
    signature = sign("data-race", [one, other])
    assert signature == sign("data-race", [other, one])
    assert (signature.functions, signature.parts()) == (("get", "put"), [])


def test_code_from_system_headers_is_not_the_users():
    frames = stack("std::vector<int>::at", file="/usr/include/c++/12/vector") + stack("parse")
    assert sign("abort", [frames]).functions == ("parse",)


def test_recursion_is_its_sorted_cycle():
    one, other = stack("leaf", *["b", "a"] * 20), stack(*["a", "b"] * 20)
    assert sign("stack-overflow", [one]) == sign("stack-overflow", [other])


def test_a_hang_is_where_its_stacks_meet():
    stacks = [stack("peek", "loop", "main"), stack("next", "loop", "main")]
    assert sign("timeout", stacks).functions == ("loop",)


def test_what_a_dying_helper_calls_is_skipped_with_it():
    frames = stack("flush_log", "say", "die", "parse", "main")
    assert sign("abort", [frames]).functions == ("parse",)
    assert sign("heap-buffer-overflow", [frames]).functions == ("flush_log",)


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("void app::Box<std::pair<int, int>>::put<char>(char)", "app::Box::put"),
        ("app::Box::operator<<(int)", "app::Box::operator<<"),
        ("app::Box<int>::operator()(int) const", "app::Box::operator()"),
        ("app::parse[abi:cxx11](int)::$_0::operator()() const", "app::parse"),
    ],
)
def test_instances_of_a_template_and_lambdas_go_by_their_function(name, bare):
    assert sign("segv", [stack(name)]).functions == (bare,)
