"""The arguments that several verbs take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators


def _require_local(_: type, path: Path) -> None:
    """`Path` would make a local folder called `s3:` of a URL."""
    if path.parts and path.parts[0].endswith(":"):
        raise ValueError("This output cannot be a URL. Give a path on this machine.")


FLAT = Parameter(name="*")
"""Makes each field of an options class a flag, with that class's default and description."""
SWITCH = Parameter(negative=())
POSITIVE = Parameter(validator=validators.Number(gte=1))

Jobs = Annotated[int | None, POSITIVE, Parameter(help="Cores to use. By default all.")]
Output = Annotated[str, Parameter(name=["--output", "-o"], help="Where to write.")]
LocalOutput = Annotated[
    Path, Parameter(name=["--output", "-o"], help="Where to write.", validator=_require_local)
]
CorpusPath = Annotated[
    Path,
    Parameter(
        help="A Kaldi data directory, Sphinx .fileids, LibriSpeech tree, folder of audio and "
        "text, or JSON Lines."
    ),
]
LexiconPath = Annotated[
    Path | None, Parameter(help="Pronunciations. Without them, words are spelled by their letters.")
]
FirstPassPath = Annotated[str, Parameter(help="A file that `bam first-pass` wrote.")]
Model = Annotated[str, Parameter(help="A model's folder, or redis://HOST:PORT/NAME.")]
WeightsPath = Annotated[Path | None, Parameter(help="A file that `bam tune` or `bam run` wrote.")]
Lists = Annotated[
    Path, Parameter(help="N-best lists: JSON Lines, Kaldi's archives or Sphinx's files.")
]
Json = Annotated[bool, SWITCH, Parameter(help="Print JSON.")]
