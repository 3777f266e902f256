import pytest

from kraken_server.models import Frame
from kraken_server.triage.signature import sign


def stack(*functions, file="/src/a.c"):
    return [Frame(function=name, file=file, line=1, module="a") for name in functions]


@pytest.mark.parametrize("helper", ["die", "png_fatal_error", "app::panic(char const*)", "die2"])
def test_helpers_that_only_die_are_skipped(helper):
    assert sign("abort", [stack(helper, "parse", "main")]).functions == ("parse",)


@pytest.mark.parametrize("name", ["read_die_tree", "bodies", "abort_transaction"])
def test_other_functions_are_not(name):
    assert sign("abort", [stack(name, "main")]).functions == (name,)


@pytest.mark.parametrize(
    "name", ["parse(int) const", "parse.cold.1", "(anonymous namespace)::parse()", "parse.llvm.77"]
)
def test_names_survive_a_rebuild(name):
    assert str(sign("segv", [stack(name)])) == "segv:parse"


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
