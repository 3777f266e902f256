from benchmarks.report import Results, render
from benchmarks.trials import Trial


def trial(fuzzer, speed, *counts):
    return Trial("lua", fuzzer, 60, 1, speed, 0, list(zip((5, 30, 60), counts, strict=True)))


def test_ratios_are_of_medians_against_the_better_peer():
    trials = [trial("Kraken", 800, 110, 120, final) for final in (130, 150, 900)]
    trials += [trial("libFuzzer", 400, 10, 100, 100), trial("AFL++", 100, 10, 20, 75)]
    text = render(Results(trials), with_curves=True)
    assert "| lua | 150 (130 to 900) | 100 | 75 | 2.00x | 1.50x | 6.0x |" in text
    assert "| 400 | 100 | 2.0x | 8.0x |" in text
