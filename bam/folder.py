"""Folders that change all at once: files named after their content, and a manifest written last.

A file that no manifest lists is harmless, so tasks may be killed, retried or run twice.
"""

import hashlib
import json
import re
from collections.abc import Collection
from typing import Any

from bam.errors import InputError
from bam.storage import Location, join, list_files, read_bytes, remove_file, write_bytes

_NAME_DIGITS = 20


def write_named(folder: Location, kind: str, data: bytes) -> str:
    """Write an HDF5 file, and return the name that its content gives it."""
    name = f"{kind}-{_name_of(data)}.h5"
    write_bytes(join(folder, name), data)
    return name


def read_named(location: Location) -> bytes:
    data = read_bytes(location)
    if not str(location).endswith(f"-{_name_of(data)}.h5"):
        raise damaged(location, "it fails its checksum")
    return data


def remove_unlisted(folder: Location, kinds: Collection[str], listed: Collection[str]) -> None:
    """Remove the leftovers of earlier runs and lost attempts, and nobody else's files."""
    own = rf"({'|'.join(kinds)})-[0-9a-f]{{{_NAME_DIGITS}}}\.h5|\.[0-9a-f]{{32}}\.partial\.h5"
    for name in list_files(folder).keys() - set(listed):
        if re.fullmatch(own, name):
            remove_file(join(folder, name))


def require_version(found: int, known: int, source: Location) -> None:
    if found > known:
        problem = f"Its format has version {found}; this program reads {known}"
        raise InputError(problem, "Upgrade bam-asr", source)


def seal(content: dict[str, Any], version: int) -> bytes:
    """A manifest as JSON, with its format's version and a checksum."""
    document = {"version": version, "checksum": json_digest(content), "content": content}
    return json.dumps(document, indent=1).encode()


def unseal(data: bytes, version: int, source: Location) -> dict[str, Any]:
    """The inverse of `seal`. `source` is where the bytes are from, for messages."""
    try:
        document = json.loads(data)
        require_version(document["version"], version, source)
        if json_digest(document["content"]) != document["checksum"]:
            raise damaged(source, "it fails its checksum")
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(source, "it is not a manifest") from error
    return document["content"]


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def damaged(location: Location, symptom: str) -> InputError:
    """The error for a file that is not as it was written."""
    return InputError(f"The file is damaged: {symptom}", "Copy it again, or make it anew", location)


def _name_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_NAME_DIGITS]
