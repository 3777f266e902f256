"""Shares a number of runs between workers, so that together they make exactly that many."""


class RunBudget:
    """The runs that are left to make. Workers lease some, and return those that they do not use."""

    def __init__(self, runs: int) -> None:
        self.left = runs
        self.remote_workers = 0  # Leases leave a share for this many workers on other machines.
        self._unleased = runs

    def add(self, runs: int) -> None:
        """Adds runs to the budget."""
        self.left += runs
        self._unleased += runs

    def take_unleased(self) -> int:
        """Removes the runs that no worker holds, and returns their number."""
        self.add(-(runs := self._unleased))
        return runs

    def lease(self, degree: int, workers: int = 1) -> int:
        """Leases out the fair share of `workers` workers, while `degree` run on this machine."""
        runs = -(-self._unleased * workers // max(degree + self.remote_workers, workers))
        self._unleased -= runs
        return runs

    def end_lease(self, leased: int, used: int) -> None:
        """Counts the runs that were used, and takes back the rest of the lease."""
        self._unleased += leased - used
        self.left -= used
