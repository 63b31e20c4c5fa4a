"""The `bam` command. A verb's module is imported only when it is called."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bam.errors import InputError, without_passwords

if TYPE_CHECKING:
    from cyclopts import App

SUMMARY = "Train back-off acoustic models, and rescore speech recognition with them."
VERBS = {
    "demo": "Run the whole job on synthetic speech.",
    "run": "Train, tune and test: from corpora to word error rates.",
    "check": "Report everything that is wrong with a corpus.",
    "first-pass": "Train a recogniser from audio and transcripts.",
    "lm": "Build an n-gram language model from text.",
    "align": "Find the times of words and phones.",
    "decode": "Recognise audio, into N-best lists.",
    "train": "Train a back-off acoustic model with MapReduce.",
    "tune": "Choose the rescoring weights on a development set.",
    "rescore": "Rank N-best lists anew with a model.",
    "wer": "Count word errors.",
    "info": "Describe a model.",
    "serve": "Serve a model from a cluster on this machine.",
    "publish": "Load a model into a Redis or Valkey cluster.",
    "report": "Write a run's results as one HTML page.",
    "adapt": "Learn each user's voice.",
    "assistant": "Serve personal speech recognition over HTTP.",
    "arbitrate": "Choose between an embedded and a cloud recogniser.",
    "consensus": "Merge crowd workers' labels or transcripts.",
    "transfer": "Label a new domain from the labels of another.",
    "topics": "Group users by what they talk about.",
}
ASSISTANT_EXTRA = {"fastapi", "httpx", "prometheus_client", "sklearn", "uvicorn", "websockets"}
BAD_INPUT, FAILURE, INTERRUPTED = 2, 1, 130


def make_app() -> App:
    from cyclopts import App, Parameter

    app = App(
        "bam",
        SUMMARY,
        default_parameter=Parameter(negative_iterable=()),
        version=_version,
        exit_on_error=False,
        print_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    for place, (verb, summary) in enumerate(VERBS.items()):
        name = verb.replace("-", "_")
        app.command(f"{__package__}.verbs.{name}:{name}", name=verb, help=summary, sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a verb, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments in ([], ["-h"], ["--help"]):  # The parser takes longer to import than numpy does.
        verbs = "".join(f"  {verb:<12}{summary}\n" for verb, summary in VERBS.items())
        print(
            f"Usage: bam VERB ...\n\n{SUMMARY}\n\n{verbs}\nSee also bam VERB --help, and --version."
        )
        return 0
    from cyclopts import CycloptsError

    atexit.register(gc.freeze)  # A last collection of numba's objects would take a quarter second.
    try:
        make_app()(arguments)
    except CycloptsError as error:
        print(f"bam: {without_passwords(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except InputError as error:
        print(f"bam: {error}", file=sys.stderr)
        return BAD_INPUT
    except ImportError as error:
        cause = error.__cause__ or error
        if getattr(cause, "name", None) not in ASSISTANT_EXTRA:
            raise
        print(f"bam: {cause}. Install bam-asr with its `assistant` extra.", file=sys.stderr)
        return FAILURE
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except OSError as error:
        print(f"bam: {error}", file=sys.stderr)
        return FAILURE
    except KeyboardInterrupt:
        print("bam: Interrupted. Finished outputs are whole.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _version() -> str:
    from importlib.metadata import version

    return version("bam-asr")
