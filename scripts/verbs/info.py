from bam.model import model_info
from serving.stores import is_address

from ..arguments import Json, Model
from ..terminal import print_fields


def info(model: Model, /, *, json: Json = False) -> None:
    """Print a model's size, digest and training options."""
    if is_address(model):
        from serving.cluster import published_info

        print_fields(published_info(model), json)
    else:
        print_fields(model_info(model), json)
