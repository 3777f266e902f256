from benchmarks.report import Results, render
from benchmarks.trials import Trial


def trial(fuzzer, speed, *counts):
    return Trial("lua", fuzzer, 60, 1, speed, 0, list(zip((5, 30, 60), counts, strict=True)))


def test_ratios_are_of_medians_against_the_best_peer():
    trials = [trial("Kraken", 800, 110, 120, final) for final in (130, 150, 900)]
    trials += [trial("libFuzzer", 400, 10, 100, 100), trial("AFL++", 100, 10, 20, 75)]
    text = render(Results(trials), with_curves=True)
    assert "| lua | 150 (130 to 900) | 100 | 75 | 1.50x | 6.0x |" in text
    assert "| 400 | 100 | 2.0x | 8.0x |" in text


def test_an_earlier_release_has_its_own_ratio_and_is_not_a_peer():
    finals = {"Kraken": 300, "AFL++": 100, "LibAFL": 150, "Kraken 1.0": 250}
    trials = [trial(fuzzer, 100, 1, 2, final) for fuzzer, final in finals.items()]
    text = render(Results(trials, release="Kraken 1.0"), with_curves=False)
    assert "| lua | 300 | 100 | 150 | 250 | 2.00x | 1.20x |" in text
    assert "Against the best peer, the lowest ratio of branches is 2.00x, on lua." in text
    assert "Against Kraken 1.0, the lowest ratio of branches is 1.20x, on lua." in text
