from pathlib import Path
from typing import Annotated, Literal

from alignment.language.arpa import read_arpa, write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import read_lexicon
from alignment.language.sentences import MIN_CONFIDENCE, SentenceReader
from alignment.language.tags import class_tag
from bam.errors import InputError
from bam.text_output import atomic_text

from ..arguments import FLAT, LocalOutput
from ..outputs import check_output
from ..skips import say_skipped
from ..terminal import say


def lm(
    texts: list[Path] | None = None,
    /,
    *,
    output: LocalOutput,
    lexicon: Path | None = None,
    options: Annotated[KneserNeyOptions, FLAT] = KneserNeyOptions(),
    classes: tuple[str, ...] = (),
    min_confidence: float = MIN_CONFIDENCE,
    mix: tuple[Path, ...] = (),
    held_out: Path | None = None,
    interpolation: Literal["linear", "map"] = "linear",
    encoding: str = "utf-8",
) -> None:
    """Build a modified Kneser-Ney n-gram model, or mix it with others, as ARPA.

    Args:
        texts: Files with a sentence a line, corpora for their transcripts, or N-best files.
        lexicon: Split the text into words as this lexicon spells them.
        classes: Make a tag such as `_NAME` of each `[name : anna]` in the text, and list what it
            stood for beside the output.
        min_confidence: Take an N-best list's first hypothesis only if it is this sure.
        mix: An ARPA model to interpolate with. Give it once for each.
        held_out: Text to fit the weights of the mix on.
        interpolation: With `map`, a model counts for more where it knows the history.
        encoding: Of the texts and the lexicon.
    """
    texts = texts or []
    check_output(output, *texts, lexicon, held_out, *mix)
    if bool(mix) != bool(held_out) or not (texts or mix):
        raise InputError("There is nothing to build or mix", "Give text, or --mix with --held-out")
    words, tags = read_lexicon(lexicon, encoding) if lexicon else None, map(class_tag, classes)
    reader = SentenceReader(encoding, words, frozenset(tags), min_confidence)
    models = [estimate(reader.read(texts), options)] if texts else []
    for tag in sorted(reader.tags if texts else ()):
        if not reader.fills[tag]:
            raise InputError(f"No text is marked [{tag[1:].lower()} : ...]", "Check --classes")
        with atomic_text(path := output.parent / f"{output.name}.classes" / f"{tag}.list") as file:
            file.writelines(" ".join(fill) + "\n" for fill in reader.fills[tag])
        say(f"Wrote {path}: {len(reader.fills[tag]):,} entries")
    if held_out:
        from alignment.language.interpolation import fit_weights, interpolate

        models += [read_arpa(path) for path in mix]
        weights, perplexity = fit_weights(models, reader.read([held_out]), interpolation)
        say(
            f"Weights {' '.join(f'{w:.3f}' for w in weights)} give a perplexity of {perplexity:.1f}"
        )
        models = [interpolate(models, weights.tolist(), interpolation)]
    write_arpa(models[0], output)
    say_skipped(reader.skipped)
    say(f"Wrote {output}: a {models[0].order}-gram model of {len(models[0].words):,} words")
