"""Users' files, in a folder or on S3.

Each user has a folder that is named by a hash of their id. Every file in it has one writer and is
replaced whole, so `bam adapt` and any number of services can share a store without locks.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from alignment.adaptation.profile import Profile
from bam import storage
from bam.errors import InputError
from bam.folder import seal, unseal
from bam.storage import Location, join

VERSION = 1
MARKER, PROFILE = "users.json", "voice.profile"


def user_key(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()[:32]


def private_folder(path: Path) -> None:
    """Make a folder that only its owner can enter. One that exists keeps its permissions."""
    with storage.writing(path):
        path.mkdir(mode=0o700, exist_ok=True)


class UserStore:
    """A main store, or with `copy` a site's copies of what a main store holds."""

    def __init__(self, location: Location, *, copy: bool = False, create: bool = True) -> None:
        self.location, self.is_remote = storage.absolute(location), storage.is_remote(location)
        marker = join(self.location, MARKER)
        if not self.exists():
            if not create:
                remedy = "Give the --users of the main site, and start that site first"
                raise InputError("There is no user store here", remedy, location)
            if not self.is_remote:
                private_folder(Path(location))
            storage.write_bytes(marker, seal({"copy": copy}, VERSION))
        # A site removes whatever the main store lacks, so a mix-up would lose data.
        if unseal(storage.read_bytes(marker), VERSION, marker)["copy"] != copy:
            if copy:
                remedy = "Give a site that has --main a --users of its own"
                raise InputError("This is a main store", remedy, location)
            remedy = "Give the main store, or name it with --main"
            raise InputError("This store holds a site's copies", remedy, location)

    def exists(self) -> bool:
        try:
            storage.open_binary(join(self.location, MARKER)).close()
        except InputError:
            return False
        return True

    def state(self, user: str) -> dict[str, list[int]]:
        """The user's files, each with its size and, in a local store, its times."""
        folder = self._folder(user)
        return {
            name: storage.file_stamp(join(folder, name)) or [size]
            for name, size in storage.list_files(folder).items()
            if not name.startswith(".")
        }

    def read(self, user: str, name: str) -> bytes | None:
        try:
            return storage.read_bytes(self.path(user, name))
        except InputError:
            if name in self.state(user):  # It may have been written just now.
                return storage.read_bytes(self.path(user, name))
        return None

    def write(self, user: str, name: str, data: bytes) -> None:
        storage.write_bytes(self.path(user, name), data)

    def remove(self, user: str, name: str) -> None:
        storage.remove_file(self.path(user, name))

    def erase(self, user: str) -> None:
        if not self.exists():
            raise ConnectionError(f"{self.location}: The store cannot be reached.")
        if self.is_remote:
            for name in self.state(user):
                self.remove(user, name)
        else:
            with suppress(FileNotFoundError):
                rmtree(self._folder(user))

    def profile(self, user: str) -> Profile | None:
        """None if it is missing or damaged."""
        data = self.read(user, PROFILE)
        with suppress(InputError):
            return Profile.from_bytes(data) if data else None
        return None

    def path(self, user: str, name: str) -> str:
        return join(self._folder(user), name)

    def _folder(self, user: str) -> str:
        key = user_key(user)
        return join(self.location, f"{key[:2]}/{key}")
