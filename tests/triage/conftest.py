import pytest

from tests.support import bugs_in, fuzz, write_seeds


@pytest.fixture
def lookalikes(build, out):
    """Runs the bugs of lookalikes.c that the inputs pick. Returns the rows by title."""

    def run(picks, *options, flags=(), **how):
        inputs = (pick[:1] + b"#!!" + pick[1:] for pick in picks.split())
        seeds = write_seeds(out.parent / "seeds", *inputs)
        fuzz(out, build("lookalikes.c", *flags), "-i", seeds, *options, runs=1, **how)
        return {bug["title"]: bug for bug in bugs_in(out)}

    return run
