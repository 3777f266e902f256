"""Routes for files that a client sends: targets, seeds and dictionaries."""

import hashlib
import shutil
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from kraken_server.api.access import GuardedRoute, TheDaemon, TheUploads, by_project, set_location
from kraken_server.api.bodies import stream_body
from kraken_server.api.paging import Paging
from kraken_server.daemon.bug_index import stamp_of
from kraken_server.errors import ConflictError, DiskFullError, KrakenError
from kraken_server.models import Page
from kraken_server.resources import Upload
from kraken_server.store.files import has_room, writing_to
from kraken_server.store.uploads import LARGEST_UPLOAD
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread

router = APIRouter(prefix="/uploads", tags=["uploads"], route_class=GuardedRoute)

_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_LONGEST_NAME = 255


@router.post("", status_code=201, openapi_extra={"requestBody": {"content": _BINARY}})
@by_project
async def create_upload(
    daemon: TheDaemon,
    own: TheUploads,
    request: Request,
    response: Response,
    name: Annotated[str, Query(description="The file name that a target is run as.")] = "file",
    unpack: Annotated[bool, Query(description="Whether to unpack a tar or zip archive.")] = True,
) -> Upload:
    """Uploads a file, which is sent as the request's body.

    The same content always gets the same id, and keeps the name that it was first given.
    """
    if "/" in name or name in ("", ".", "..") or len(name.encode()) > _LONGEST_NAME:
        raise KrakenError("That is not the name of a file.", "Give it without its folder.")
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body: curl --data-binary @FILE.")
    uploads, digest = daemon.uploads, hashlib.sha256()
    declared = int(request.headers.get("content-length", 0))
    # A body over the limit is refused as too large below, whether or not there is room for it.
    if declared <= LARGEST_UPLOAD and not await in_thread(has_room, daemon.folder, declared):
        raise DiskFullError(uploads.folder)
    projects = own.scope.projects or frozenset()
    for project in projects:
        daemon.projects.check_room(project, declared)
    staging = await in_thread(uploads.stage)
    try:
        with writing_to(uploads.folder), await in_thread(open, staging / "body", "wb") as file:
            async for chunk in stream_body(request, LARGEST_UPLOAD):
                if not await in_thread(has_room, uploads.folder, len(chunk)):
                    raise DiskFullError(uploads.folder)
                for project in projects:
                    daemon.projects.check_room(project, file.tell() + len(chunk))
                digest.update(chunk)
                await in_thread(file.write, chunk)
            await in_thread(file.flush)
        name = printable(name).encode()[:_LONGEST_NAME].decode(errors="ignore")
        upload = await in_thread(own.admit, staging, digest.hexdigest(), name, unpack)
    finally:
        await in_thread(shutil.rmtree, staging, ignore_errors=True)
    for project in projects:
        daemon.projects.charge(project, upload.size)
    set_location(request, response, f"/uploads/{upload.id}")
    return upload


@router.get("")
@by_project
def list_uploads(uploads: TheUploads, paging: Paging) -> Page[Upload]:
    """Lists uploads, oldest first. An upload that no campaign uses is removed after a week."""
    return paging.page((stamp_of(upload.created_at), upload) for upload in uploads.all())


@router.get("/{upload_id}")
@by_project
def get_upload(uploads: TheUploads, upload_id: str) -> Upload:
    """Describes an upload.

    An id is `sha256-` followed by the file's digest, so a client can check whether it needs to send
    a file.
    """
    return uploads.get(upload_id)


@router.delete("/{upload_id}", status_code=204)
@by_project
async def delete_upload(daemon: TheDaemon, uploads: TheUploads, upload_id: str) -> None:
    """Deletes an upload. An upload that a campaign uses gives a 409."""
    stored = uploads.stored_id((await in_thread(uploads.get, upload_id)).id)
    index = daemon.campaign_index
    if campaign := (await in_thread(index.table.used_uploads)).get(stored):
        is_visible = campaign in index and index[campaign].project in uploads.scope
        user = f"Campaign {campaign}" if is_visible else "A campaign"
        raise ConflictError(f"{user} uses this upload.", "Delete the campaign first.")
    await in_thread(daemon.uploads.remove, stored)
    for project in uploads.scope.projects or ():
        await daemon.projects.enforce(project)
