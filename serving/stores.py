"""Opens a model wherever it is kept."""

from bam.storage import Location
from bam.store import Store

SCHEMES = ("redis", "rediss")


def is_address(location: Location) -> bool:
    """Whether this names a published model rather than a folder."""
    return str(location).partition(":/")[0].lower() in SCHEMES


def open_store(location: Location) -> Store:
    """A model's folder, local or remote, or `redis[s]://[USER:PASSWORD@]HOST:PORT/NAME`."""
    if is_address(location):
        from serving.cluster import ClusterStore

        return ClusterStore(str(location))
    from serving.embedded import EmbeddedStore

    return EmbeddedStore(location)
