from pathlib import Path

from bam.model import model_info
from serving.stores import is_address

from ..arguments import Json
from ..terminal import print_fields


def info(model: str, /, *, json: Json = False) -> None:
    """Print a model's size, digest and training options.

    Args:
        model: A model's folder, redis://HOST:PORT/NAME, or a file that `bam first-pass` wrote.
    """
    if is_address(model):
        from serving.cluster import published_info

        print_fields(published_info(model), json)
    elif Path(model).is_file():
        print_fields(_first_pass_info(model), json)
    else:
        print_fields(model_info(model), json)


def _first_pass_info(path: str) -> dict[str, object]:
    from alignment.first_pass import FirstPass

    first_pass = FirstPass.load(path)
    return {
        "recipe": first_pass.recipe,
        "states": len(first_pass.model.loops),
        "gaussians": len(first_pass.model.rows),
        "digest": first_pass.digest,
        "dim": first_pass.dim,
        "sample_rate": first_pass.mfcc.rate,
        "phones": len(first_pass.lexicon.phones),
        "words": len(first_pass.lexicon.words) - 1,
    }
