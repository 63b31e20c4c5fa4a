"""A client of `bam assistant` that uses the nearest of several sites, and fails over."""

import math
import time
from collections.abc import Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, Self
from urllib.parse import quote

import httpx

from assistant.service.access import bearer
from assistant.service.messages import Answer
from assistant.service.options import Refusal
from bam.errors import InputError
from bam.storage import read_bytes

PROBES, PROBE_SECONDS = 3, 2.0
_BUSY = 408, 429


def site_url(text: str) -> str:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and not (url.query or url.userinfo):
            return text.rstrip("/")
    raise InputError("A site's address is not of the form http[s]://HOST[:PORT]", "Mend it")


class Client:
    """One user's client. Round trips are timed again every `interval` seconds, behind a request.

    A request that is at fault raises `Refusal`, and one that no site answers `ConnectionError`.
    """

    def __init__(
        self,
        sites: Iterable[str] | str,
        user: str,
        token: str | None = None,
        timeout: float = 60.0,
        interval: float = 60.0,
    ) -> None:
        urls = [sites] if isinstance(sites, str) else sites
        self.round_trips = dict.fromkeys(map(site_url, urls), math.inf)
        """Seconds to each site, or infinity if it has failed since it was timed."""
        if not self.round_trips:
            raise InputError("There is no site", "Give one or more URLs")
        self._path, self._interval = f"/v1/users/{quote(user, safe='')}", interval
        waits = httpx.Timeout(timeout, connect=min(timeout, PROBE_SECONDS))
        self._http = httpx.Client(headers=bearer(token), timeout=waits)
        self._timing: Thread | None = None
        self._warmed: str | None = None
        self.measure()

    @property
    def sites(self) -> list[str]:
        """The nearest first."""
        return sorted(self.round_trips, key=self.round_trips.__getitem__)

    def measure(self) -> None:
        """Time every site. When another becomes the nearest, it prefetches the user's models."""
        self._timed, sites = time.monotonic(), list(self.round_trips)
        with ThreadPoolExecutor(len(sites)) as pool:
            self.round_trips = dict(zip(sites, pool.map(self._round_trip, sites), strict=True))
        if (nearest := self.sites[0]) != self._warmed and self.round_trips[nearest] < math.inf:
            with suppress(httpx.HTTPError):
                self._http.post(f"{nearest}{self._path}/prefetch", timeout=PROBE_SECONDS)
                self._warmed = nearest

    def recognise(self, audio: bytes | str | Path, **circumstances: str | int) -> Answer:
        """A file or its bytes, with any of the fields of `Circumstances`."""
        data = audio if isinstance(audio, bytes) else read_bytes(audio)
        reply = self._ask("POST", "/recognitions", content=data, params=circumstances)
        return Answer.model_validate_json(reply.content)

    def set_class(self, tag: str, entries: Sequence[str]) -> list[str]:
        """Replace a list, such as `name` for contacts. Returns the entries that cannot be said."""
        reply = self._ask("PUT", f"/classes/{quote(tag, safe='')}", json={"entries": entries})
        return reply.json()["unpronounced"]

    def correct(self, answer: Answer, text: str) -> None:
        """Only the site that gave the answer has it, so the others are passed over."""
        path = f"/recognitions/{quote(answer.id, safe='')}/text"
        self._ask("PUT", path, elsewhere=(404, 409), json={"text": text})

    def delete(self) -> None:
        """Remove the user's data at every site. Unless all confirm, it fails: repeat it later."""
        failures = []
        for site in self.sites:
            try:
                self._send(site, "DELETE", "")
            except (ConnectionError, Refusal) as error:
                failures.append(str(error))
        if failures:
            raise ConnectionError(f"Some data may be left. {' '.join(failures)}")

    def close(self) -> None:
        if self._timing:
            self._timing.join()
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(
        self, method: str, path: str, elsewhere: Container[int] = (), **request: Any
    ) -> httpx.Response:
        is_timing = self._timing and self._timing.is_alive()
        if time.monotonic() - self._timed > self._interval and not is_timing:
            self._timing = Thread(target=self.measure, daemon=True)
            self._timing.start()
        failures, refusals = [], []
        for site in self.sites:
            try:
                return self._send(site, method, path, **request)
            except ConnectionError as error:
                self.round_trips[site] = math.inf
                failures.append(str(error))
            except Refusal as refusal:
                if refusal.status not in elsewhere:
                    raise
                refusals.append(refusal)
        raise ConnectionError(" ".join(failures)) if failures else refusals[0]

    def _send(self, site: str, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            reply = self._http.request(method, site + self._path + path, **request)
        except httpx.HTTPError as error:
            raise ConnectionError(f"{site}: {error}.") from None
        if reply.is_success:
            return reply
        detail = reply.reason_phrase
        with suppress(ValueError, LookupError, TypeError):
            detail = str(reply.json()["detail"])
        if reply.is_server_error or reply.status_code in _BUSY:
            raise ConnectionError(f"{site}: {detail}")
        problem, _, remedy = detail.rstrip(".").partition(". ")
        raise Refusal(reply.status_code, problem, remedy or f"Check the request to {site}")

    def _round_trip(self, site: str) -> float:
        """The least of a few, since the first also opens the connection."""
        try:
            replies = (
                self._http.get(f"{site}/health", timeout=PROBE_SECONDS) for _ in range(PROBES)
            )
            return min(reply.raise_for_status().elapsed.total_seconds() for reply in replies)
        except httpx.HTTPError:
            return math.inf
