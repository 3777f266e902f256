"""Where a campaign's cores come from."""

from typing import Protocol

from kraken_server.strategy.core_budget import Grant
from kraken_server.strategy.shares import Claim


class Cores(Protocol):
    def ceiling(self, max_cores: int | None) -> int: ...

    def request(self, claim: Claim) -> Grant: ...

    def release(self) -> None: ...


class OwnCores:
    """For a campaign that has the machine to itself."""

    def ceiling(self, max_cores: int | None) -> int:
        return max_cores or 1

    def request(self, claim: Claim) -> Grant:
        return Grant(claim.want, claim.want)

    def release(self) -> None:
        pass
