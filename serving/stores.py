"""Opens a model wherever it is kept."""

import re

from bam.storage import Location
from bam.store import Store


class StoreError(ConnectionError):
    """Servers that cannot give or take a model. No utterance is at fault, so none is skipped."""


def is_address(location: Location) -> bool:
    """Whether this is meant as a published model. Any URL with a password is, to keep it hidden."""
    return bool(re.match(r"(?i)rediss?:/|\w+://?[^/]*:[^/]*@", str(location)))


def open_store(location: Location) -> Store:
    """A model's folder, local or remote, or `redis[s]://[USER:PASSWORD@]HOST:PORT/NAME`."""
    if is_address(location):
        from serving.cluster import ClusterStore

        return ClusterStore(str(location))
    from serving.embedded import EmbeddedStore

    return EmbeddedStore(location)
