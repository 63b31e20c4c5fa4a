"""Where a model is published."""

import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import unquote

from bam.errors import InputError

# The password ends at the last @, so only a % in it has to be escaped.
_FORM = re.compile(
    r"(?P<scheme>rediss?)://(?:(?:(?P<user>[^:]*):)?(?P<password>.*)@)?"
    r"(?P<host>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
    r"/(?P<name>[\w.-]+)/?",
    re.ASCII | re.IGNORECASE,
)


class Node(NamedTuple):
    """One server."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Address:
    """A model's name, and any one of its servers. It prints without the user and password."""

    node: Node
    name: str
    tls: bool = False
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _FORM.fullmatch(text.strip())
        if not match or not 0 < (port := int(match["port"] or 6379)) < 1 << 16:
            raise InputError(  # Any part of the text might be a password.
                "The address is not of the form redis://[USER:PASSWORD@]HOST:PORT/NAME",
                "Use rediss:// for TLS, and letters, digits, '.', '-' and '_' in the name",
            )
        return cls(
            Node(match["host"].strip("[]"), port),
            match["name"],
            match["scheme"].lower() == "rediss",
            unquote(match["user"] or ""),
            unquote(match["password"] or "") or os.environ.get("BAM_REDIS_PASSWORD", ""),
        )

    def __str__(self) -> str:
        return f"{'rediss' if self.tls else 'redis'}://{self.node}/{self.name}"
