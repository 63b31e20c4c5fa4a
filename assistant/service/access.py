"""Who may ask, and how many at once."""

import hmac
import ipaddress
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from assistant.service.messages import Token
from assistant.service.options import Limits, Refusal
from bam.errors import InputError

SECRET = "BAM_ASSISTANT_TOKEN"
"""The environment variable with the operator's token."""
_SHORTEST_SECRET = 16


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def bearer(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


class Tokens:
    """The operator's token opens everything. A user's is `EXPIRY.USER.SIGNATURE`, signed with it,
    so every site that has the operator's can check it without a look-up."""

    def __init__(self, secret: str | None = None) -> None:
        if secret and not (
            len(secret) >= _SHORTEST_SECRET and all("!" <= letter <= "~" for letter in secret)
        ):
            problem = f"{SECRET} must have {_SHORTEST_SECRET} or more visible ASCII characters"
            raise InputError(problem, "Make one with `openssl rand -hex 32`")
        self.secret = secret or None

    def issue(self, user: str, days: float) -> Token:
        if not self.secret:
            raise Refusal(409, "This site uses no tokens", f"Start it with {SECRET} set")
        expires = int(time.time() + 24 * 3600 * days)
        return Token(token=self._signed(f"{expires}.{user}"), expires=expires)

    def check(self, headers: Mapping[str, str], user: str | None, token: str = "") -> None:
        """Refuse a request for `user`'s data, or with None for the operator's, unless it may."""
        if not self.secret:
            return _require_local_page(headers)
        scheme, _, sent = headers.get("authorization", "").partition(" ")
        token = token or (sent.strip() if scheme.lower() == "bearer" else "")
        if token.isascii() and hmac.compare_digest(token, self.secret):
            return None
        claim = token.rpartition(".")[0]
        if not (token.isascii() and hmac.compare_digest(token, self._signed(claim))):
            raise Refusal(
                401, "The token is missing or wrong", "Send `Authorization: Bearer TOKEN`"
            )
        expires, _, owner = claim.partition(".")
        if int(expires) < time.time():
            raise Refusal(401, "The token has expired", "Get a new one")
        if owner != user:
            raise Refusal(403, "The token does not reach this", "Ask only for its user's data")
        return None

    def _signed(self, claim: str) -> str:
        signature = hmac.new((self.secret or "").encode(), claim.encode(), "sha256")
        return f"{claim}.{signature.hexdigest()}"


def _require_local_page(headers: Mapping[str, str]) -> None:
    """Any page in a browser here can send to loopback, or make its own name lead there."""
    host, origin = headers.get("host", ""), headers.get("origin")
    with suppress(ValueError):
        same = origin is None or urlsplit(origin).netloc == host
        if same and is_loopback(urlsplit(f"//{host}").hostname or ""):
            return
    raise Refusal(403, "Without tokens, only this machine's programs may ask", f"Set {SECRET}")


class Admission:
    """Counts the requests in progress. It belongs to the event loop's thread."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self.total = limits, 0
        self._users: Counter[str] = Counter()

    @contextmanager
    def of(self, user: str) -> Iterator[None]:
        if self._users[user] >= self._limits.max_user_requests:
            raise Refusal(429, "The user has too many requests in progress", "Wait for an answer")
        if self.total >= self._limits.max_requests:
            raise Refusal(503, "The site is full", "Try again, or try another site")
        self._users[user] += 1
        self.total += 1
        try:
            yield
        finally:
            self._users -= Counter([user])
            self.total -= 1
