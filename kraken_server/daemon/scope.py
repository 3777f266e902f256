"""The projects in which a caller may do something."""

import json
from dataclasses import dataclass
from typing import Self

from kraken_server.resources import AccessToken, Role
from kraken_server.settings import DEFAULT_PROJECT


@dataclass(frozen=True)
class Scope:
    """Some projects, or with None, the whole daemon."""

    projects: frozenset[str] | None = None

    @classmethod
    def of(cls, token: AccessToken, role: Role) -> Self:
        """Returns where a token has at least this role."""
        if token.projects is None and token.role.covers(role):
            return cls()
        named = {*(token.projects or ()), *token.project_roles}
        return cls(frozenset(each for each in named if token.may(role, each)))

    @property
    def is_whole(self) -> bool:
        """Whether it has every project, and the machine itself."""
        return self.projects is None

    @property
    def key(self) -> str | None:
        """The projects as a sorted JSON list, which also serves in SQL. The whole has None."""
        return None if self.projects is None else json.dumps(sorted(self.projects))

    @property
    def only(self) -> str | None:
        """The project, if there is exactly one."""
        return min(self.projects) if self.projects and len(self.projects) == 1 else None

    def __contains__(self, project: str | None) -> bool:
        """A campaign that has no project counts as the default project's."""
        return self.projects is None or (project or DEFAULT_PROJECT) in self.projects


WHOLE = Scope()
