"""The routes. Their docstrings and types are the OpenAPI documentation."""

import asyncio
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from assistant.service import messages as m
from assistant.service.audio import decode_upload
from assistant.service.guard import GuardedRoute, refuse
from assistant.service.options import Refusal
from assistant.service.site import Site
from assistant.service.stream import stream
from assistant.users import UnspeakableError

_DESCRIPTION = """Speech recognition with each user's voice profile and word classes.

The WebSocket `/v1/users/{user}/stream` gives partial results. Send `{"rate", "token"}` with any
options of a recognition, then 16-bit little-endian mono PCM, then the text `end`. It sends
`{"partial"}` whenever that changes, and last `{"answer"}` or `{"status", "detail"}`.
"""
_AUDIO = {"audio/*": {"schema": {"type": "string", "format": "binary"}}}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline';"
    " img-src data:; connect-src 'self'; frame-ancestors 'none'"
)
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": m.Problem, "description": "Refused, with the reason."},
    503: {"model": m.Problem, "description": "The site is full, or a store has failed."},
}
_TOKEN = [Depends(HTTPBearer(auto_error=False))]


async def _site(request: Request) -> Site:
    return request.app.state.site


Here = Annotated[Site, Depends(_site)]
User = Annotated[str, Path(description="A user's or a device's id.")]
Tag = Annotated[str, Path(description="A class of the language model: `name` for `_NAME`.")]

public = APIRouter()
personal = APIRouter(
    prefix="/v1/users/{user}", route_class=GuardedRoute, responses=_REFUSALS, dependencies=_TOKEN
)


def make_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="bam assistant",
        description=_DESCRIPTION,
        version=version("bam-asr"),
        redoc_url=None,
        lifespan=lambda _: site.running(),
        exception_handlers={Refusal: refuse},  # type: ignore[dict-item]
    )
    app.state.site = site
    app.include_router(personal)
    app.include_router(public)
    app.add_api_websocket_route("/v1/users/{user}/stream", stream)
    return app


@personal.post(
    "/recognitions", openapi_extra={"requestBody": {"content": _AUDIO, "required": True}}
)
async def recognise(
    site: Here, user: User, asked: Annotated[m.Circumstances, Query()], request: Request
) -> m.Answer:
    """The body is an audio file: WAV, FLAC, Ogg, Opus, MP3, AIFF or SPHERE."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Refusal(
            415, "The body is a form", "Send the file itself, as `curl --data-binary` does"
        )
    body, seconds = await request.body(), site.limits.max_seconds
    samples = await site.compute(decode_upload, body, site.rate, seconds)
    return await site.answer(await site.prepare(user, request.state.id, asked), samples)


@personal.put("/recognitions/{id}/text", status_code=204)
async def correct(site: Here, user: User, id: str, correction: m.Correction) -> None:
    """Say what was really said. It becomes the transcript of the logged request."""
    await asyncio.to_thread(site.correct, user, id, correction.text)


@personal.put("/classes/{tag}")
async def set_class(site: Here, user: User, tag: Tag, body: m.Entries) -> m.Stored:
    """Replace a list, such as the user's contacts. An empty one removes it."""
    try:
        left = await asyncio.to_thread(site.users.set_class, user, site.tag(tag), body.entries)
    except UnspeakableError as error:
        raise Refusal(422, error.problem, error.remedy) from None
    return m.Stored(entries=len(body.entries), unpronounced=left)


@personal.get("/classes/{tag}")
async def read_class(site: Here, user: User, tag: Tag) -> m.Entries:
    """The user's own list, as it was sent."""
    return m.Entries(entries=await asyncio.to_thread(site.users.entries, user, site.tag(tag)))


@personal.post("/prefetch")
async def prefetch(site: Here, user: User) -> m.Holdings:
    """Fetch the user's models from the main store now, and say what there is."""
    found = await asyncio.to_thread(site.users.prefetch, user)
    method = found.profile.method if found.profile else None
    return m.Holdings(profile=method, classes=sorted(found.fillers))


@personal.delete("", status_code=204)
async def delete_user(site: Here, user: User, everywhere: bool = True) -> None:
    """Remove the user's lists, profile and logged requests, here and at the other sites.

    A 503 names the places that were not reached. The request is safe to repeat.
    """
    await site.erase(user, everywhere)


@personal.post("/token")
async def issue_token(
    site: Here, user: User, request: Request, days: Annotated[float, Query(gt=0, le=3650)] = 30
) -> m.Token:
    """A token that reaches only this user's data. It takes the operator's token."""
    site.tokens.check(request.headers, None)
    return site.tokens.issue(user, days)


@public.get("/health")
async def health(site: Here) -> m.Health:
    """It needs no token, and clients time it to choose a site."""
    tags = list(site.recogniser.carrier.tags)
    return m.Health(rate=site.rate, classes=tags, logging=site.log is not None)


@public.get("/metrics", response_class=Response, dependencies=_TOKEN)
async def metrics(site: Here, request: Request) -> Response:
    """For Prometheus. It takes the operator's token."""
    site.tokens.check(request.headers, None)
    return Response(generate_latest(site.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@public.get("/", include_in_schema=False)
def page() -> HTMLResponse:
    text = files(__package__).joinpath("page.html").read_text("utf-8")
    return HTMLResponse(text, headers={"Content-Security-Policy": _PAGE_POLICY})
