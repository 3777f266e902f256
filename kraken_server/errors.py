"""Failures that the user can do something about."""


class KrakenError(Exception):
    """Names a cause and its remedy, with the target's stderr where that helps."""

    def __init__(self, cause: str, remedy: str, stderr: str = "") -> None:
        super().__init__(cause, remedy, stderr)
        self.cause = cause
        self.remedy = remedy
        self.stderr = stderr

    def __str__(self) -> str:
        text = f"{self.cause} {self.remedy}"
        return f"{text}\nThe target's stderr:\n{self.stderr.rstrip()}" if self.stderr else text
