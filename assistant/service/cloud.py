"""A second recogniser, and the choice between its answer and this site's own."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Literal, Protocol

import httpx
import soundfile
from pydantic import ValidationError

from assistant.client import site_url
from assistant.service.access import bearer
from assistant.service.messages import Answer, Circumstances
from bam.arrays import Floats
from bam.nbest import NBest

GUEST = "guest"
"""The user that the cloud side sees, whoever speaks."""
WAIT = 2.0
Outcome = Literal["short-circuit", "embedded", "cloud", "slow", "down"]


class Judge(Protocol):
    def short_circuits(self, embedded: NBest, context: str = "") -> bool: ...
    def prefers_cloud(self, embedded: NBest, cloud: NBest, context: str = "") -> bool: ...


class Cloud:
    """`token` is the cloud site's for `GUEST`. `wait` counts from the embedded result on."""

    def __init__(
        self, url: str, arbiter: Judge, token: str | None = None, wait: float = WAIT
    ) -> None:
        self._url = f"{site_url(url)}/v1/users/{GUEST}/recognitions"
        self._arbiter, self._wait = arbiter, wait
        self._http = httpx.AsyncClient(headers=bearer(token), timeout=None)

    @contextmanager
    def asking(
        self, samples: Floats, rate: int, asked: Circumstances
    ) -> Iterator[asyncio.Task[Answer | None]]:
        """The cloud side works during the block, and is left at its end."""
        reply = asyncio.create_task(self._ask(samples, rate, asked))
        try:
            yield reply
        finally:
            reply.cancel()

    async def choose(
        self, own: Answer, reply: asyncio.Task[Answer | None], context: str
    ) -> tuple[Answer, Outcome]:
        if await asyncio.to_thread(self._arbiter.short_circuits, own.nbest, context):
            return own, "short-circuit"
        await asyncio.wait([reply], timeout=self._wait)
        if not reply.done():
            return own, "slow"
        if (other := reply.result()) is None:
            return own, "down"
        if await asyncio.to_thread(self._arbiter.prefers_cloud, own.nbest, other.nbest, context):
            changes = {"id": own.id, "side": "cloud", "profile": None, "label": None}
            return other.model_copy(update=changes), "cloud"
        return own, "embedded"

    async def close(self) -> None:
        await self._http.aclose()

    async def _ask(self, samples: Floats, rate: int, asked: Circumstances) -> Answer | None:
        """It must keep no log, since no deletion could find the user's requests in it."""
        audio = BytesIO()
        soundfile.write(audio, samples.clip(-1, 1), rate, "PCM_16", format="WAV")
        query = {"nbest": asked.nbest, "log": False}
        try:
            reply = await self._http.post(self._url, content=audio.getvalue(), params=query)
            return Answer.model_validate_json(reply.raise_for_status().content)
        except (httpx.HTTPError, ValidationError) as error:
            cause = error if isinstance(error, httpx.HTTPError) else "its answer is malformed"
            logging.getLogger(__name__).warning("The cloud side failed: %s", cause)
            return None
