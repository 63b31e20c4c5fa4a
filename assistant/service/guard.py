"""What every request for a user's data passes, before its body is read."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message

from assistant.request_log import require_user
from assistant.service.options import Limits, Refusal
from assistant.service.site import Site
from bam.errors import InputError

_JSON_BYTES = 4 << 20
_SOON = {"Retry-After": "1"}
_log = logging.getLogger(__name__)


class GuardedRoute(APIRoute):
    """Checks the token, takes a place among the site's requests, and bounds the body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            site: Site = request.app.state.site
            user, start = request.path_params["user"], time.monotonic()
            try:
                with refusing():
                    site.tokens.check(request.headers, user)
                    with admitted(site, user), site.expecting(user) as request.state.id:
                        response = await handle(await _buffered(request, site.limits, self))
            except Refusal as refusal:
                response = refuse(request, refusal)
            site.metrics.requests.labels(self.name, response.status_code).inc()
            site.metrics.seconds.labels(self.name).observe(time.monotonic() - start)
            return response

        return guarded


@contextmanager
def admitted(site: Site, user: str) -> Iterator[None]:
    try:
        require_user(user)
    except InputError as error:
        raise Refusal(422, error.problem, error.remedy) from None
    with site.admission.of(user):
        yield


@contextmanager
def refusing() -> Iterator[None]:
    """Turn what can go wrong into a refusal. Only the operator learns of paths and addresses."""
    try:
        yield
    except Refusal:
        raise
    except (RequestValidationError, ValidationError) as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(ascii, first['loc'])) or 'The message'}: {first['msg']}"
        remedy = "See /docs, and send JSON as application/json"
        raise Refusal(422, problem.replace("'", "")[:300], remedy) from None
    except (OSError, InputError) as error:
        _log.error("%s", error)
        raise Refusal(503, "A store has failed", "Try again, or try another site") from None


def refuse(_: Request, refusal: Any) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: _SOON, 503: _SOON}.get(refusal.status)
    return JSONResponse({"detail": str(refusal)}, refusal.status, headers)


async def _buffered(request: Request, limits: Limits, route: APIRoute) -> Request:
    most = _JSON_BYTES if route.body_field else limits.max_bytes
    too_large = Refusal(413, f"The body is larger than {most:,} bytes", "Send less at a time")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(limits.max_wait):
            async for piece in request.stream():
                body += piece
                if len(body) > most:
                    raise too_large
    except TimeoutError, ClientDisconnect:
        problem = f"The body did not arrive within {limits.max_wait:g} s"
        raise Refusal(408, problem, "Send it again, or use the stream") from None

    async def receive() -> Message:
        return {"type": "http.request", "body": bytes(body)}

    return Request(request.scope, receive)
