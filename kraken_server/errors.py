"""Failures that the user can do something about."""

from collections.abc import Iterator
from contextlib import contextmanager


class KrakenError(Exception):
    """An error with a cause and a remedy, and with the target's stderr where that helps."""

    def __init__(self, cause: str, remedy: str, stderr: str = "") -> None:
        super().__init__(cause, remedy, stderr)
        self.cause = cause
        self.remedy = remedy
        self.stderr = stderr
        self.field: str | None = None  # the field of the settings that is to blame, if any

    def __str__(self) -> str:
        text = f"{self.cause} {self.remedy}".rstrip()
        return f"{text}\nThe target's stderr:\n{self.stderr.rstrip()}" if self.stderr else text


@contextmanager
def concerning(field: str) -> Iterator[None]:
    """Blames a field of the settings for any `KrakenError` that the block raises."""
    try:
        yield
    except KrakenError as error:
        error.field = field
        raise


class DiskFullError(KrakenError):
    """A write failed because the disk is full."""

    def __init__(self, place: object) -> None:
        super().__init__(f"The disk that holds {place} is full.", "Free some space.")


class ConflictError(KrakenError):
    """The request is valid, but cannot be carried out in the current state."""


class ChangedMeanwhileError(ConflictError):
    """A conditional update was refused, because someone else has changed the resource."""

    def __init__(self, what: str) -> None:
        remedy = "Read it again, and repeat your change if it still applies."
        super().__init__(f"The {what} has changed since you read it.", remedy)


class DamagedError(ConflictError):
    """A campaign's database or folder cannot be read."""

    def __init__(self, folder: object, reason: object) -> None:
        super().__init__(
            f"The campaign in {folder} is damaged: {reason}.",
            "Restore it from a backup. Or delete it, and seed a new campaign with its corpus/ and "
            "bugs/ folders, which hold plain files.",
        )
        self.folder = folder


class NotFoundError(KrakenError):
    """The campaign, bug or other resource that was named does not exist."""

    def __init__(self, what: str, remedy: str = "") -> None:
        super().__init__(f"There is no {what}.", remedy)


class ForbiddenError(KrakenError):
    """The daemon's operator has not allowed what the request asks for."""


class TooLargeError(KrakenError):
    """A request, a file or an archive is over its size limit."""


class QuotaError(KrakenError):
    """A project has used up its disk quota."""


class UnauthorizedError(KrakenError):
    """The caller's token is missing, wrong or out of date."""


class UnavailableError(KrakenError):
    """Something that the daemon depends on does not answer, so the request may work later."""
