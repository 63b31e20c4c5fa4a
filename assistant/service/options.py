"""What one site accepts."""

from dataclasses import dataclass

from bam.errors import InputError


@dataclass(frozen=True)
class Limits:
    max_seconds: float = 60.0
    """Of one request's audio."""
    max_bytes: int = 16 << 20
    """Of one request's body."""
    max_requests: int = 64
    """In progress or waiting, streams included. The next gets 503."""
    max_user_requests: int = 16
    """The same for one user. The next gets 429."""
    max_wait: float = 30.0
    """Seconds that a body may take to arrive, and that a stream may lag behind its audio."""

    def __post_init__(self) -> None:
        if not all(value > 0 for value in vars(self).values()):
            raise InputError("A limit is not positive", "Give positive numbers")


class Refusal(InputError):
    """A request that is turned down, with its HTTP status."""

    def __init__(self, status: int, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.status = status
