"""A client of the daemon's API.

with Client("http://127.0.0.1:8750", token) as kraken:
    target = kraken.upload("fuzz_parser")
    campaign = kraken.create(Settings(command=[target.id], duration_s=600))
    for event in kraken.events(campaign.id):
        ...
"""

import hashlib
import os
import secrets
import ssl
import tarfile
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.models import (
    AnnotatedSource,
    Bug,
    BugChange,
    BugEdit,
    BugEdits,
    BugOrder,
    BugStatus,
    ChangeCoverage,
    CorpusInput,
    CoverageComparison,
    CoverageCurve,
    DegreeHistory,
    EditedBugs,
    Event,
    EventPage,
    FoundOption,
    OptionAdvice,
    SourceCoverage,
    Stacks,
    State,
    Suggestions,
    Summary,
    Trend,
    TrendStep,
    Trials,
)
from kraken_server.resources import (
    AccessToken,
    AuditEntry,
    Bundling,
    IssuedToken,
    IssuedWebhook,
    NewBundle,
    NewImport,
    NewToken,
    NewWebhook,
    Project,
    ProjectLimits,
    ProjectReport,
    Push,
    Upload,
    Webhook,
)
from kraken_server.settings import Controls, MoreSeeds, MoreTokens, NewTrials, Request, Settings
from kraken_server.store.files import is_full
from kraken_server.store.input_files import tree_with_parts
from kraken_server.store.packing import pack

M = TypeVar("M", bound=BaseModel)

DEFAULT_URL = "http://127.0.0.1:8750"
_WAIT_S = 25
_BUNDLING_TRIES = 4
_RECONNECT_S = 120  # how long `events` keeps trying a daemon that does not answer


class ApiError(KrakenError):
    """A failed request. `status` is the HTTP status, or 0 if the daemon did not answer."""

    def __init__(self, status: int, cause: str, remedy: str = "", stderr: str = "") -> None:
        super().__init__(cause, remedy, stderr)
        self.status = status


class Client:
    """A connection to a Kraken daemon. Its methods raise `ApiError` if a request fails."""

    def __init__(
        self, url: str | None = None, token: str | None = None, timeout_s: float = 600
    ) -> None:
        """Takes the URL and the token from $KRAKEN_URL and $KRAKEN_TOKEN unless they are given.

        The default timeout is long because a target may take minutes to start.
        """
        self.url = (url or os.environ.get("KRAKEN_URL") or DEFAULT_URL).rstrip("/")
        token = (token or os.environ.get("KRAKEN_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise KrakenError("There is no token for the daemon.", "Set KRAKEN_TOKEN.")
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers={"Authorization": f"Bearer {token}"},
                timeout=httpx.Timeout(timeout_s, connect=min(10, timeout_s)),
                verify=ssl.create_default_context(),
            )
        except httpx.InvalidURL:
            remedy = f"Write it like {DEFAULT_URL}."
            raise KrakenError(f"{self.url} is not a URL.", remedy) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections to the daemon."""
        self._http.close()

    def upload(self, path: str | Path, unpack: bool = True) -> Upload:
        """Uploads a file, or a folder as an archive, unless the daemon already has it."""
        name = os.fsencode(os.path.basename(os.path.abspath(path))).decode(errors="replace")
        try:
            if not os.path.isdir(path):
                with open(path, "rb") as file:
                    return self._upload(file, name, unpack)
            with tempfile.TemporaryFile() as packed:
                _pack(Path(path), packed)
                return self._upload(packed, name, unpack=True)
        except OSError as error:
            if is_full(Path(path), error):
                raise DiskFullError(tempfile.gettempdir()) from None
            cause = f"Cannot read {error.filename or path}: {error.strerror}."
            raise KrakenError(cause, "Check the path.") from None

    def create(self, settings: Settings, key: str | None = None) -> Summary:
        """Creates a campaign. Repeating the call with the same `key` returns the same campaign."""
        headers = {"Idempotency-Key": key or secrets.token_hex(16)}
        return self._ask(Summary, "POST", "/campaigns", settings, headers=headers)

    def bundle(self, digests: dict[str, str], read: Callable[[str], bytes]) -> Upload:
        """Makes one upload of several files, given the SHA-256 of each by its path.

        `read` is called with the path of each file that the daemon lacks.
        """
        new, paths = NewBundle(files=digests), {digest: path for path, digest in digests.items()}
        if known := self._find_upload(new.upload_id):
            return known
        for _ in range(_BUNDLING_TRIES):
            answer = self._ask(Bundling, "POST", "/bundles", new)
            if answer.upload:
                return answer.upload
            for path in map(paths.__getitem__, answer.missing):
                query = {"name": os.path.basename(path), "unpack": False}
                self._request("POST", "/uploads", params=query, content=read(path))
        raise KrakenError(f"{path} keeps changing.", "Wait for the build to end.")

    def push(self, settings: Settings, campaign: str | None = None) -> Push:
        """Creates the campaign with that project and name, or gives it a new build.

        With the id of a `campaign`, that one gets the build, whatever its name.
        """
        path = _path(campaign, "builds") if campaign else "/builds"
        return self._ask(Push, "POST", path, settings)

    def campaigns(
        self, states: Sequence[State] = (), labels: Sequence[str] = (), project: str | None = None
    ) -> Iterator[Summary]:
        """Lists the campaigns that pass every filter."""
        wanted = list(map(str, states))
        return self._list(Summary, "/campaigns", state=wanted, label=labels, project=project)

    def import_campaign(self, path: str | Path) -> Summary:
        """Gives the daemon an export, and then removes the daemon's copy of that file."""
        upload = self.upload(path, False).id
        try:
            return self._ask(Summary, "POST", "/imports", NewImport(upload=upload))
        finally:
            with suppress(ApiError):  # The daemon itself removes an unused upload after a week.
                self._request("DELETE", f"/uploads/{upload}")

    def get(self, model: type[M], path: str) -> M:
        """Gets any route, by its path under /api/v1, and parses the answer as `model`."""
        return self._ask(model, "GET", path)

    def download(self, path: str) -> Generator[bytes, None, None]:
        """Gets any route, by its path under /api/v1, and yields the answer in chunks."""
        with self._explain_failures(), self._http.stream("GET", path) as response:
            if not response.is_success:
                response.read()
            try:
                yield from self._checked(response).iter_bytes()
            except httpx.TransportError as error:
                cause = f"The download from {self.url} broke off: {error}."
                raise ApiError(0, cause, "See the daemon's log, and try again.") from None

    def campaign(self, campaign: str) -> Summary:
        """Returns the campaign that has this id."""
        return self._ask(Summary, "GET", _path(campaign))

    def change(self, campaign: str, controls: Controls, if_match: str | None = None) -> Summary:
        """Changes the settings of a campaign that are given in `controls`.

        If the campaign's `etag` is no longer `if_match`, the error has the status 412.
        """
        return self._ask(Summary, "PATCH", _path(campaign), controls, headers=_only_if(if_match))

    def pause(self, campaign: str) -> Summary:
        """Pauses a campaign until it is resumed."""
        return self._ask(Summary, "POST", _path(campaign, "pause"))

    def resume(self, campaign: str) -> Summary:
        """Lets a paused or ended campaign run again."""
        return self._ask(Summary, "POST", _path(campaign, "resume"))

    def stop(self, campaign: str) -> Summary:
        """Stops a campaign. Its corpus and bugs are kept."""
        return self._ask(Summary, "POST", _path(campaign, "stop"))

    def delete(self, campaign: str) -> None:
        """Deletes a campaign, with its corpus and bugs."""
        self._request("DELETE", _path(campaign))

    def add_seeds(self, campaign: str, more: MoreSeeds) -> Summary:
        """Gives a campaign more seeds."""
        return self._ask(Summary, "POST", _path(campaign, "seeds"), more)

    def add_tokens(self, campaign: str, more: MoreTokens) -> Summary:
        """Gives a campaign more dictionary tokens."""
        return self._ask(Summary, "POST", _path(campaign, "tokens"), more)

    def coverage(self, campaign: str) -> CoverageCurve:
        """Returns a campaign's coverage over time."""
        return self._ask(CoverageCurve, "GET", _path(campaign, "coverage"))

    def source_coverage(self, campaign: str, dependencies: bool = False) -> "RemoteCoverage":
        """Returns the means to ask about a campaign's lines, blockers and entry points.

        With `dependencies`, the crates that Cargo has downloaded are counted too.
        """
        return RemoteCoverage(self._request, _path(campaign), "/lines", dependencies)

    def project_coverage(self, project: str, dependencies: bool = False) -> "RemoteCoverage":
        """Works as `source_coverage` does, with all of a project's campaigns merged."""
        path = f"/projects/{_escape(project)}/coverage"
        return RemoteCoverage(self._request, path, "", dependencies)

    def try_inputs(self, campaign: str, new: NewTrials) -> Trials:
        """Runs inputs on a campaign's build, and returns what each of them newly reaches."""
        return self._ask(Trials, "POST", _path(campaign, "trials"), new)

    def corpus_input(self, found: CorpusInput) -> bytes:
        """Returns one input of a corpus, such as a blocker's smallest."""
        return self._request("GET", _path(found.campaign, "corpus", found.name)).content

    def trend(self, campaign: str, by: TrendStep = TrendStep.BUILD) -> Trend:
        """Returns a campaign's coverage and open bugs, by build or by week."""
        return self._ask(Trend, "GET", _path(campaign, "trend"), params={"by": str(by)})

    def project_trend(self, project: str, by: TrendStep = TrendStep.BUILD) -> Trend:
        """Returns the sums of a project's coverage and open bugs, by revision or by week."""
        path = f"/projects/{_escape(project)}/trend"
        return self._ask(Trend, "GET", path, params={"by": str(by)})

    def parallelism(self, campaign: str) -> DegreeHistory:
        """Returns how many workers a campaign runs, and the history of that number."""
        return self._ask(DegreeHistory, "GET", _path(campaign, "parallelism"))

    def options(self, campaign: str) -> list[FoundOption]:
        """Returns the options found in a campaign's target, those that opened most edges first."""
        return list(self._list(FoundOption, _path(campaign, "options")))

    def option_advice(self, campaign: str) -> OptionAdvice | None:
        """Returns an estimate of the code behind options that a campaign does not fuzz, if any."""
        answer = self._request("GET", _path(campaign, "options", "advice")).json()
        return answer and OptionAdvice.model_validate(answer)

    def changes(self, campaign: str) -> ChangeCoverage | None:
        """Returns which lines of a campaign's diff were reached, or None if that is not known."""
        answer = self._request("GET", _path(campaign, "changes")).json()
        return answer and ChangeCoverage.model_validate(answer)

    def corpus(self, campaign: str) -> bytes:
        """Returns a campaign's corpus as a .tar.gz."""
        return self._request("GET", _path(campaign, "corpus")).content

    def untriaged(self, campaign: str) -> bytes:
        """Returns the failing inputs that wait for triage, as a .tar.gz."""
        return self._request("GET", _path(campaign, "untriaged")).content

    def sarif(self, campaign: str) -> Any:
        """Returns a campaign's open bugs as a parsed SARIF log."""
        return self._request("GET", _path(campaign, "sarif")).json()

    def bugs(
        self,
        campaign: str | None = None,
        statuses: Sequence[BugStatus] = (),
        updated_after: datetime | None = None,
        *,
        project: str | None = None,
        severities: Sequence[str] = (),
        kinds: Sequence[str] = (),
        search: str | None = None,
        found_after: datetime | None = None,
        found_before: datetime | None = None,
        duplicate_of: str | None = None,
        linked_to: str | None = None,
        sort: BugOrder | None = None,
    ) -> Iterator[Bug]:
        """Lists the bugs that pass every filter. A filter that is a list takes any of its items."""
        return self._list(
            Bug,
            "/bugs",
            campaign=campaign,
            status=list(map(str, statuses)),
            updated_after=updated_after and updated_after.isoformat(),
            project=project,
            severity=list(map(str, severities)),
            kind=list(kinds),
            q=search,
            found_after=found_after and found_after.isoformat(),
            found_before=found_before and found_before.isoformat(),
            duplicate_of=duplicate_of,
            linked_to=linked_to,
            sort=sort and str(sort),
        )

    def bug(self, bug_id: str) -> Bug:
        """Returns the bug that has this id, in whichever campaign it is."""
        return self.get(Bug, f"/bugs/{_escape(bug_id)}")

    def edit_bug(self, bug: Bug, edit: BugEdit, if_match: str | None = None) -> Bug:
        """Changes the fields of a bug that are given in `edit`.

        With `if_match=bug.etag`, the error has the status 412 if anyone has edited the bug since.
        """
        path = _path(bug.campaign, "bugs", bug.id)
        return self._ask(Bug, "PATCH", path, edit, headers=_only_if(if_match))

    def edit_bugs(self, bugs: Sequence[Bug], edit: BugEdit) -> EditedBugs:
        """Makes one change to up to 1,000 bugs. Any that was edited meanwhile is refused."""
        etags = {bug.id: bug.etag for bug in bugs}
        edits = BugEdits(ids=list(etags), edit=edit, if_match=etags)
        return self._ask(EditedBugs, "PATCH", "/bugs", edits)

    def history(self, bug: Bug) -> list[BugChange]:
        """Returns who changed what in a bug, and when it was found, fixed or reopened."""
        return list(self._list(BugChange, _path(bug.campaign, "bugs", bug.id, "history")))

    def stacks(self, bug: Bug) -> Stacks:
        """Returns every stack of a bug's report, with the source of the build that crashed."""
        return self._ask(Stacks, "GET", _path(bug.campaign, "bugs", bug.id, "stacks"))

    def reproducer(self, bug: Bug, packed: bool = False) -> bytes:
        """Returns a bug's input. If `packed`, it keeps its options or its messages' boundaries."""
        path = _path(bug.campaign, "bugs", bug.id, "input")
        return self._request("GET", path, params={"packed": packed}).content

    def second_input(self, bug: Bug) -> bytes:
        """Returns the file that a bug's command names as `@@.second`. Without one, it is a 404."""
        return self._request("GET", _path(bug.campaign, "bugs", bug.id, "second-input")).content

    def report(self, bug: Bug) -> str:
        """Returns a bug's stack, and what the target and its sanitizer printed."""
        return self._request("GET", _path(bug.campaign, "bugs", bug.id, "report")).text

    def create_token(self, new: NewToken) -> IssuedToken:
        """Creates an access token. Its secret is returned only this once."""
        return self._ask(IssuedToken, "POST", "/tokens", new)

    def tokens(self) -> list[AccessToken]:
        """Returns the access tokens, without their secrets."""
        return list(self._list(AccessToken, "/tokens"))

    def revoke_token(self, name: str) -> None:
        """Revokes an access token."""
        self._request("DELETE", f"/tokens/{_escape(name)}")

    def create_webhook(self, new: NewWebhook) -> IssuedWebhook:
        """Creates a webhook. Its secret is returned only this once."""
        return self._ask(IssuedWebhook, "POST", "/webhooks", new)

    def webhooks(self) -> list[Webhook]:
        """Returns the webhooks, without their secrets."""
        return list(self._list(Webhook, "/webhooks"))

    def delete_webhook(self, webhook: str) -> None:
        """Deletes a webhook."""
        self._request("DELETE", f"/webhooks/{_escape(webhook)}")

    def audit(self) -> Iterator[AuditEntry]:
        """Lists the requests that have changed something, oldest first."""
        return self._list(AuditEntry, "/audit")

    def projects(self) -> list[Project]:
        """Returns the projects, with their limits and what they use."""
        return list(self._list(Project, "/projects"))

    def change_limits(self, project: str, limits: ProjectLimits) -> Project:
        """Changes the limits of a project that are given in `limits`."""
        return self._ask(Project, "PATCH", f"/projects/{_escape(project)}/limits", limits)

    def project_report(
        self,
        project: str,
        since: date | None = None,
        until: date | None = None,
        deadlines: tuple[int, int, int] | None = None,
    ) -> ProjectReport:
        """Reports on some days. `deadlines` are the days to fix a high, medium and low bug."""
        return ProjectReport.model_validate_json(
            self._report(project, since, until, deadlines, "json")
        )

    def project_report_csv(
        self,
        project: str,
        since: date | None = None,
        until: date | None = None,
        deadlines: tuple[int, int, int] | None = None,
    ) -> str:
        """Returns the same report as CSV, which starts with a byte-order mark."""
        return self._report(project, since, until, deadlines, "csv").decode()

    def _report(
        self,
        project: str,
        since: date | None,
        until: date | None,
        deadlines: Sequence[int] | None,
        form: str,
    ) -> bytes:
        query: dict[str, object] = {"since": since, "until": until, "format": form}
        query |= zip(("high_days", "medium_days", "low_days"), deadlines or (), strict=False)
        given = {name: str(value) for name, value in query.items() if value is not None}
        path = f"/projects/{_escape(project)}/report"
        return self._request("GET", path, params=given).content

    def cursor(self) -> str:
        """Returns the cursor of the latest event, to pass to `events` as `after`."""
        return self._ask(EventPage, "GET", "/events", params={"after": "now"}).cursor

    def events(self, campaign: str | None = None, after: str = "") -> Iterator[Event]:
        """Yields the events after a cursor for ever, and misses none if the daemon restarts."""
        answered_at = time.monotonic()
        while True:
            query = {"campaign": campaign or "", "after": after, "wait_s": _WAIT_S}
            try:
                page = self._ask(EventPage, "GET", "/events", params=query)
            except ApiError as error:
                is_temporary = error.status in (0, 429, 502, 503, 504)
                if not is_temporary or time.monotonic() - answered_at > _RECONNECT_S:
                    raise
                time.sleep(0.5)
                continue
            yield from page.items
            after, answered_at = page.cursor, time.monotonic()

    def _upload(self, file: IO[bytes], name: str, unpack: bool) -> Upload:
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        if (known := self._find_upload(f"sha256-{digest}")) and (unpack or not known.is_archive):
            return known
        file.seek(0)
        query = {"name": name, "unpack": unpack}
        return self._ask(Upload, "POST", "/uploads", params=query, content=file)

    def _find_upload(self, upload_id: str) -> Upload | None:
        try:
            return self._ask(Upload, "GET", f"/uploads/{upload_id}")
        except ApiError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise
        return None

    def _list(self, model: type[M], path: str, **filters: Any) -> Iterator[M]:
        query = {name: value for name, value in filters.items() if value}
        while True:
            page = self._request("GET", path, params=query).json()
            yield from map(model.model_validate, page["items"])
            if not page["next"]:
                return
            query["after"] = page["next"]

    def _ask(
        self, model: type[M], method: str, path: str, body: Request | None = None, **options: Any
    ) -> M:
        if body:
            options["json"] = body.model_dump(mode="json", exclude_unset=True)
        return model.model_validate_json(self._request(method, path, **options).content)

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._explain_failures():
            return self._checked(self._http.request(method, path, **options))

    @contextmanager
    def _explain_failures(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            remedy = "Check that the daemon is running, and its URL."
            raise ApiError(0, f"Cannot reach {self.url}: {error}.", remedy) from None
        except UnicodeEncodeError as error:
            cause = "The daemon takes only UTF-8, and some of this text is not."
            raise KrakenError(cause, "Check your terminal's encoding.") from error

    def _checked(self, response: httpx.Response) -> httpx.Response:
        status, kind = response.status_code, response.headers.get("content-type", "")
        if "problem+json" in kind:
            problem = response.json()
            raise ApiError(status, problem["detail"], stderr=problem.get("stderr", ""))
        if not response.is_success or "html" in kind:
            raise ApiError(status, f"{self.url} answered {status}.", "Is that Kraken's daemon?")
        return response


class RemoteCoverage:
    """The source coverage of a campaign or a project on a daemon."""

    def __init__(
        self,
        request: Callable[..., httpx.Response],
        path: str,
        summary: str,
        dependencies: bool = False,
    ) -> None:
        self._request, self._path, self._summary = request, path, summary
        self._query = {"dependencies": True} if dependencies else {}

    def summary(self) -> SourceCoverage:
        """Returns the totals, and the coverage of each file and function."""
        return self._get(SourceCoverage, self._summary)

    def source(self, file: str) -> AnnotatedSource:
        """Returns the file whose path is or ends in `file`, with the coverage of each line."""
        return self._get(AnnotatedSource, "/source", file=file)

    def lcov(self) -> str:
        """Returns an lcov tracefile."""
        return self._request("GET", f"{self._path}/lcov", params=self._query).text

    def comparison(self, against: str = "previous") -> CoverageComparison:
        """Returns the lines that were gained and lost since a revision, or a build's id."""
        return self._get(CoverageComparison, "/comparison", against=against)

    def suggestions(
        self, blockers: int = 10, entry_points: int = 10, dismissed: bool = False
    ) -> Suggestions:
        """Returns up to so many of each kind. Dismissed ones are left out, unless asked for."""
        counts = {"blockers": blockers, "entry_points": entry_points}
        return self._get(Suggestions, "/suggestions", **counts, dismissed=dismissed)

    def dismiss(self, suggestion: str) -> None:
        """Hides the blocker or the entry point that has this id, in later builds too."""
        self._request("PUT", f"{self._path}/dismissed/{_escape(suggestion)}")

    def restore(self, suggestion: str) -> None:
        """Shows a dismissed suggestion again."""
        self._request("DELETE", f"{self._path}/dismissed/{_escape(suggestion)}")

    def _get(self, model: type[M], path: str, **query: object) -> M:
        return model.model_validate_json(
            self._request("GET", self._path + path, params=query | self._query).content
        )


def _path(*parts: str) -> str:
    return "/".join(["/campaigns", *map(_escape, parts)])


def _escape(name: str) -> str:
    return quote(os.fsencode(name), safe="")


def _only_if(etag: str | None) -> dict[str, str]:
    return {"If-Match": etag} if etag else {}


def _pack(folder: Path, file: IO[bytes]) -> None:
    """Archives a folder without times or owners, so that the same files make the same archive."""

    def fill(archive: tarfile.TarFile) -> None:
        for name, path in tree_with_parts(folder):
            if ".git" in name.parts:
                continue
            if path.is_dir():
                os.listdir(path)  # This raises for an unreadable folder, which rglob passes over.
            elif path.is_file():
                member = tarfile.TarInfo(str(name))
                member.size = path.stat().st_size
                with open(path, "rb") as source:
                    archive.addfile(member, source)

    pack(fill, file)
