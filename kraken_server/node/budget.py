"""Shares a number of runs between workers, so that together they make exactly that many."""


class RunBudget:
    def __init__(self, runs: int) -> None:
        self.left = runs
        self._unleased = runs

    def lease(self, degree: int) -> int:
        runs = -(-self._unleased // max(degree, 1))
        self._unleased -= runs
        return runs

    def settle(self, leased: int, used: int) -> None:
        self._unleased += leased - used
        self.left -= used
