"""What a new build does to the bugs of the last."""


def test_a_flaky_bug_stays_open(ci):
    ci.compile("FLAKY"), ci.push("a")
    ci.compile(), ci.push("b")
    bug = ci.bugs()["abort in worn_out"]
    assert (bug["status"], "flaky" in bug["status_reason"]) == ("open", True)


def test_only_the_kind_of_variant_that_found_a_bug_can_close_it(ci):
    title = "heap-buffer-overflow in overflow"
    ci.compile("OVERFLOW"), ci.compile("OVERFLOW", folder="asan", asan=True)
    ci.push("a", "--sanitized", "asan")
    ci.compile(), ci.push("b")
    bug = ci.bugs()[title]
    assert (bug["status"], "address sanitizer" in bug["status_reason"]) == ("open", True)
    ci.compile(folder="asan", asan=True), ci.push("c", "--sanitized", "asan")
    bug = ci.bugs()[title]
    assert (bug["status"], bug["fixed_in_revision"], bug["status_reason"]) == ("fixed", "c", None)


def test_a_bug_that_is_still_there_or_is_hidden_by_another_stays_open(ci):
    ci.compile("SHALLOW"), ci.push("a")
    ci.compile("SHALLOW", "COUNTING"), ci.push("b")
    assert [bug["status"] for bug in ci.bugs().values()] == ["open"]
    ci.compile("MASKING"), ci.push("c")
    old, new = ci.bugs().values()
    assert (old["status"], "another way" in old["status_reason"]) == ("open", True)
    assert (new["title"], new["found_in_revision"]) == ("segv in masking", "c")


def test_a_bug_that_several_campaigns_of_a_project_reach_makes_one_ticket(ci):
    ci.compile("SHALLOW", name="one"), ci.compile("SHALLOW", "COUNTING", name="two")
    ci.push("a")
    (first,) = ci.server.all("/bugs", linked=False)
    (second,) = ci.server.all("/bugs", linked=True)
    assert second["linked_to"] == first["id"]
    assert (ci.events("bug.found"), ci.events("bug.linked")) == (["bug.found"], ["bug.linked"])
    ci.push("a", "--project", "other")
    assert len(ci.server.all("/bugs", linked=False)) == 2
