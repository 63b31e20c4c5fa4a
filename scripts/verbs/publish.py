from typing import Annotated

from bam.errors import InputError
from serving import publishing

from ..arguments import SWITCH
from ..terminal import progress_bars, say


def publish(
    model: str,
    address: str | None = None,
    /,
    *,
    rollback: Annotated[bool, SWITCH] = False,
) -> None:
    """Load a model into a cluster or a single server, and switch over once it is verified.

    Args:
        model: A model's folder. It may be left out with --rollback.
        address: redis://HOST:PORT/NAME, or rediss:// for TLS.
        rollback: Return to the version before instead.
    """
    if not (address or rollback):
        raise InputError("The address is missing", "Give redis://HOST:PORT/NAME after the model")
    with progress_bars() as progress:
        if rollback:
            version = publishing.rollback(address or model, progress)
        else:
            version = publishing.publish(model, address or "", progress)
    say(f"Version {version} is live")
