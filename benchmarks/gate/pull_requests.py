"""Five pull requests to jansson that a gate must stop or report, and one that it must pass."""

import shutil

from benchmarks.gate.checkout import JANSSON, Checkout, Job, fuzz
from benchmarks.report import table

_FILE = "jansson-2.14/src/load.c"
_ENCODING = "if (utf8_encode(value, t, &length))"
_PLANES = "static volatile int planes[16];\nplanes[value >> 16]++;"
_FLAGS = """if (value >= 0x1F1E6 && value <= 0x1F1E6 + 26) {
    static volatile char seen[26];
    seen[value - 0x1F1E6] = 1;
}"""
_COPY = "static char last_path[64];\nstrcpy(last_path, path);\npath = last_path;"
_ESCAPES = "static volatile char escapes[0x74];\nescapes[(unsigned char)*p]++;"

# Each edit puts some lines in front of a line of the file.
_A = (_ENCODING, _PLANES)
_REQUESTS = {
    "A: an overflow in a table of 16 planes": [_A],
    "B: an overflow for one code point": [(_ENCODING, _FLAGS)],
    "C: a `strcpy` that the harness never calls": [('fp = fopen(path, "rb");', _COPY)],
    "D: a second overflow, with A in the baseline": [_A, ("switch (*p) {", _ESCAPES)],
    "E: the parser returns at once": [("lex->depth = 0;", "return NULL;")],
}
_COMMENTS = [
    _A,
    (_ENCODING, "/* Encode the\n   code point. */"),
    ("json_t *json_loadb(", "// Parse."),
]
_OPTIONS = ("--diff", "HEAD", "--until-bug", "--duration")


def _edit(checkout: Checkout, edits: list[tuple[str, str]]) -> None:
    checkout.git("checkout", "--quiet", _FILE)
    text = (checkout.source / _FILE).read_text()
    for line, added in edits:
        at = text.rindex("\n", 0, text.index(line)) + 1
        text = f"{text[:at]}{added}\n{text[at:]}"
    (checkout.source / _FILE).write_text(text)


def _describe(job: Job) -> str:
    new = [bug for bug in job.bugs if bug["baseline"] != "known"]
    found = [f"{bug['kind']} at line {bug['location']['line']}" for bug in new]
    found += [w["message"] for w in job.summary["warnings"] if w["code"] == "coverage-collapsed"]
    found += dict.fromkeys(line["reason"] for line in job.summary["changes"]["missed"] if not new)
    return " ".join(found)


def run(comment_trials: int) -> str:
    """Returns a table of the gate's verdicts."""
    checkout = Checkout(JANSSON)
    checkout.mature()
    place, with_a = checkout.folder / "request", checkout.folder / "main-with-a"
    _edit(checkout, [_A])
    shutil.rmtree(with_a, ignore_errors=True)
    fuzz(with_a, checkout.build(place), "-i", str(checkout.main / "corpus"), "--duration", "10s")
    rows = [["Pull request", "Exit status", "Seconds", "What the job said"]]
    for title, edits in _REQUESTS.items():
        _edit(checkout, edits)
        baseline = with_a if title.startswith("D") else None
        job = checkout.gate(checkout.build(place), *_OPTIONS, "30s", baseline=baseline)
        rows.append([title, str(job.status), f"{job.seconds:.1f}", _describe(job)])
        print(rows[-1], flush=True)

    _edit(checkout, [_A])
    checkout.git("add", _FILE)
    before = checkout.git("write-tree").strip()
    checkout.git("reset", "--quiet")
    _edit(checkout, _COMMENTS)
    (patch := checkout.folder / "comments.patch").write_text(checkout.git("diff", before))
    program, options = checkout.build(place), ("--diff", str(patch), "--duration", "6s")
    jobs = [
        checkout.gate(program, *options, "--seed", str(seed), baseline=with_a)
        for seed in range(comment_trials)
    ]
    passed, known = sum(not job.status for job in jobs), sum(bool(job.bugs) for job in jobs)
    checkout.git("reset", "--hard")
    comments = f"With A in the baseline, a change of comments passed {passed} of {len(jobs)} times."
    return f"{table(rows)}\n\n{comments} A was hit and called known in {known} of them."
