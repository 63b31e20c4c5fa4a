"""What a site does for a user, apart from the protocol that asks for it."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import httpx
import numpy as np

from alignment.adaptation.profile import Profile
from alignment.language.phrases import Phrases
from alignment.language.tags import class_tag
from alignment.search.fillers import compile_filler
from assistant.client import site_url
from assistant.recogniser import Recogniser
from assistant.request_log import RequestLog, request_id
from assistant.service.access import Admission, Tokens, bearer
from assistant.service.cloud import Cloud
from assistant.service.messages import Answer, Circumstances, FilledClass
from assistant.service.metrics import Metrics
from assistant.service.options import Limits, Refusal
from assistant.service.shared_classes import Choice, SharedClasses
from assistant.users import Users
from bam.arrays import Floats
from bam.errors import InputError
from bam.parallel import blas, count_jobs

PEER_SECONDS = 45.0
"""A peer may have to wait for a cache's failover."""
_ARBITRATED_SIZE = 10
_log = logging.getLogger(__name__)


class Classifier(Protocol):
    def predict(self, texts: list[str]) -> list[str]: ...


@dataclass(frozen=True)
class Turn:
    """A request for a recognition, with the models that it gets."""

    id: str
    asked: Circumstances
    profile: Profile | None
    classes: Choice


@dataclass(eq=False)
class Site:
    """Searches run on `jobs` threads, and waiting for stores on others."""

    recogniser: Recogniser
    users: Users
    classes: SharedClasses = field(default_factory=SharedClasses)
    log: RequestLog | None = None
    tokens: Tokens = field(default_factory=Tokens)
    limits: Limits = Limits()
    peers: Sequence[str] = ()
    """The other sites, which are told of deletions."""
    classifier: Classifier | None = None
    cloud: Cloud | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        self.rate, self.peers = self.recogniser.first_pass.mfcc.rate, [*map(site_url, self.peers)]
        self.admission, self.metrics = Admission(self.limits), Metrics(self.users.loads)
        self.metrics.active.set_function(lambda: self.admission.total)
        self._workers = ThreadPoolExecutor(count_jobs(self.jobs), "search")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        waiters = ThreadPoolExecutor(self.limits.max_requests, "store")
        asyncio.get_running_loop().set_default_executor(waiters)
        with blas().limit(limits=1), self._workers:
            yield
        self.users.close()
        if self.cloud:
            await self.cloud.close()

    def warm(self) -> None:
        """Load the kernels, and learn letter-to-sound, so that no request waits for them."""
        first_pass, tags = self.recogniser.first_pass, self.recogniser.carrier.tags
        word = first_pass.lexicon.words[-1]
        made_up = Phrases.of([[word], [3 * word]])
        fillers = {tags[0]: compile_filler(first_pass, made_up)} if tags else {}
        noise = np.random.default_rng(0).normal(0, 0.01, self.rate).astype(np.float32)
        self.recogniser.recognise(noise, fillers=fillers)
        with self.recogniser.listening(fillers=fillers) as listener:
            listener.hear(noise)

    async def compute[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self._workers.submit(function, *arguments))

    @contextmanager
    def expecting(self, user: str) -> Iterator[str]:
        """The id of a request that has begun. A deletion from now on keeps it out of the log."""
        name = request_id()
        with self.log.expecting(user, name) if self.log else nullcontext():
            yield name

    async def prepare(self, user: str, name: str, asked: Circumstances) -> Turn:
        personal = await asyncio.to_thread(self.users.get, user)
        classes = self.classes.choose(personal.fillers, asked.device, asked.location)
        return Turn(name, asked, personal.profile, classes)

    async def answer(self, turn: Turn, samples: Floats) -> Answer:
        if self.cloud:
            # The arbiter reads both lists, however few hypotheses the client wants.
            size = max(turn.asked.nbest, _ARBITRATED_SIZE)
            wider = replace(turn, asked=turn.asked.model_copy(update={"nbest": size}))
            with self.cloud.asking(samples, self.rate, wider.asked) as reply:
                own = await self.compute(self._recognise, wider, samples)
                answer, outcome = await self.cloud.choose(own, reply, turn.asked.context)
            self.metrics.cloud.labels(outcome).inc()
        else:
            answer = own = await self.compute(self._recognise, turn, samples)
        self.metrics.audio.inc(len(samples) / self.rate)
        if self.log and turn.asked.log:
            try:
                await asyncio.to_thread(
                    self.log.record, samples, self.rate, own.nbest, _carrier(own)
                )
            except (OSError, InputError) as error:
                _log.warning("A request was not logged: %s", getattr(error, "problem", error))
                self.metrics.unlogged.inc()
        answer.hypotheses = answer.hypotheses[: turn.asked.nbest]
        if self.classifier and answer.text:
            (answer.label,) = await asyncio.to_thread(self.classifier.predict, [answer.text])
        return answer

    def tag(self, name: str) -> str:
        if (tag := class_tag(name)) not in (tags := self.recogniser.carrier.tags):
            remedy = f"Name one of its tags: {' '.join(tags) or 'it has none'}"
            raise Refusal(404, "The language model has no such class", remedy)
        return tag

    def correct(self, user: str, name: str, text: str) -> None:
        if not self.log:
            raise Refusal(409, "This site keeps no log to correct", "Start it with --log")
        if not self.log.correct(user, name, " ".join(text.split())):
            remedy = "Send the id of an answer, to the site that gave it"
            raise Refusal(404, "The user has no such request in the log", remedy)

    async def erase(self, user: str, everywhere: bool) -> None:
        """The log goes first: `bam adapt` publishes nothing from a log that is gone."""
        failed = []
        try:
            if self.log:
                await asyncio.to_thread(self.log.erase, user)
        except (OSError, InputError) as error:
            _log.warning("A user could not be removed from the log: %s", error)
            failed.append("the log")
        failed += await asyncio.to_thread(self.users.erase, user)
        if everywhere and self.peers:
            failed += await self._erase_at_peers(user)
        if failed:
            problem = f"The data is gone, except perhaps from {', '.join(failed)}"
            raise Refusal(503, problem, "Send the request again later")

    async def _erase_at_peers(self, user: str) -> list[str]:
        async def erased(peer: str) -> bool:
            try:
                reply = await http.delete(f"{peer}/v1/users/{user}", params={"everywhere": False})
            except httpx.HTTPError:
                return False
            return reply.status_code == 204

        timeout = httpx.Timeout(PEER_SECONDS, connect=5)
        async with httpx.AsyncClient(headers=bearer(self.tokens.secret), timeout=timeout) as http:
            results = await asyncio.gather(*map(erased, self.peers))
        return [peer for peer, done in zip(self.peers, results, strict=True) if not done]

    def _recognise(self, turn: Turn, samples: Floats) -> Answer:
        (fillers, sources), profile = turn.classes, turn.profile
        found = self.recogniser.recognise(samples, profile, fillers, turn.asked.nbest, turn.id)
        return Answer(
            **vars(found.nbest),
            text=found.nbest.text,
            classes=tuple(FilledClass(tag=t, text=x, source=sources[t]) for t, x in found.fills),
            profile=profile.method if profile else None,
        )


def _carrier(answer: Answer) -> str:
    """The text as a shared language model may learn it: without the user's own entries."""
    text = answer.text
    for fill in answer.classes:
        if fill.source == "user":
            text = re.sub(rf"(?<!\S){re.escape(fill.text)}(?!\S)", fill.tag, text, flags=re.I)
    return text
