from benchmarks.options.replay import covered_branches
from benchmarks.options.report import render
from benchmarks.options.trial import Trial


def trial(program, fuzzer, seed, branches, speed=100, crashes=0):
    names = frozenset(map(str, branches))
    return Trial(
        program=program, fuzzer=fuzzer, seed=seed, runs_per_s=speed, crashes=crashes, branches=names
    )


def test_ratios_are_of_medians_and_shares_compare_the_sets_of_one_seed():
    text = render(
        [
            trial("nasm", "usual", 1, range(10), speed=1000),
            trial("nasm", "usual", 2, range(20), speed=2000, crashes=1),
            trial("nasm", "usual", 3, range(50), speed=9000),
            trial("nasm", "options", 3, range(20, 50), speed=1500, crashes=2),  # keeps 60%
            trial("nasm", "options", 1, range(1, 41), speed=100, crashes=3),  # 90%
            trial("nasm", "options", 2, range(5, 905), speed=1600),  # 75%
            trial("djpeg", "usual", 1, range(10)),
            trial("djpeg", "options", 1, range(80)),
        ]
    )
    branches = "20 (10 to 50) | 40 (30 to 900) | 2.00x | 75.0%"
    assert f"| nasm | {branches} | 2,000 | 1,500 | 75% | 1 and 5 |" in text
    assert "| djpeg | 10 | 80 | 8.00x | 100.0% |" in text
    assert "4.00x the branches (geometric mean), and the lowest ratio is 2.00x." in text


def test_only_taken_branches_count_and_files_are_kept_apart():
    lcov = "SF:a.c\nDA:1,5\nBRDA:1,0,0,10\nBRDA:1,0,1,0\nBRDA:2,0,0,-\nSF:b.c\nBRDA:1,0,0,1\n"
    assert covered_branches(lcov) == {"a.c:1,0,0", "b.c:1,0,0"}
