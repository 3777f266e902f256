"""Shares a number of runs between workers, so that together they make exactly that many."""


class RunBudget:
    def __init__(self, runs: int) -> None:
        self.left = runs
        self.elsewhere = 0  # workers on other machines, whose share is left for them
        self._unleased = runs

    def add(self, runs: int) -> None:
        self.left += runs
        self._unleased += runs

    def take_unleased(self) -> int:
        """All that no worker holds."""
        self.add(-(runs := self._unleased))
        return runs

    def lease(self, degree: int, workers: int = 1) -> int:
        """For so many of the workers."""
        runs = -(-self._unleased * workers // max(degree + self.elsewhere, workers))
        self._unleased -= runs
        return runs

    def end_lease(self, leased: int, used: int) -> None:
        self._unleased += leased - used
        self.left -= used
