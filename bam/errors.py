"""What goes wrong with users' input."""

import re
from dataclasses import dataclass
from os import PathLike


def without_passwords(text: str) -> str:
    """A message that quotes an argument, which may be a server's address."""
    return re.sub(r"://\S*@", "://", text)


class InputError(Exception):
    """Bad input: what is wrong, where it is, and what to do about it."""

    def __init__(
        self,
        problem: str,
        remedy: str,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(problem, remedy, path, line)
        self.problem, self.remedy, self.path, self.line = problem, remedy, path, line

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.path, self.line) if part is not None)
        text = f"{place} {self.problem}. {self.remedy}.".lstrip()
        return text.encode(errors="backslashreplace").decode()  # A file's name may be any bytes.


@dataclass(frozen=True)
class Skip:
    """An utterance that was left out, while the rest went on."""

    id: str
    reason: str
