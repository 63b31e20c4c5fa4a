from typing import Annotated, Literal

from alignment.corpus.reading import ReadOptions, read_corpus
from alignment.export import write_word_ctm
from bam.scoring import ScoringOptions
from bam.weights import Weights
from serving.formats import TextFormat, read_lists, write_lists
from serving.journal import rescoring
from serving.rescorer import Rescorer
from serving.transcription import best_timings

from ..arguments import FLAT, CorpusPath, Jobs, Lists, LocalOutput, Model, WeightsPath
from ..outputs import check_output
from ..skips import record_beside, sift
from ..terminal import progress_bars, say


def rescore(
    lists: Lists,
    /,
    *,
    corpus: CorpusPath,
    model: Model,
    output: LocalOutput,
    weights: WeightsPath = None,
    format: TextFormat | Literal["ctm"] = "jsonl",
    scoring: Annotated[ScoringOptions, FLAT] = ScoringOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Rank N-best lists anew with a back-off acoustic model. A failed run resumes.

    Args:
        format: Whole lists, or the best hypothesis as Kaldi text, sclite's trn or CTM.
    """
    check_output(output, lists, corpus, weights)
    rescorer = Rescorer(model, Weights.load(weights) if weights else Weights(), scoring)
    speech = read_corpus(corpus, reading, transcribed=False)
    given = list(read_lists(lists, reading.encoding))
    with (
        progress_bars() as progress,
        rescoring(rescorer, speech, given, output, jobs, progress) as (rescored, skips),
    ):
        if format == "ctm":
            timings = best_timings(rescorer.first_pass, speech, rescored, jobs)
            write_word_ctm(sift(timings, speech, skips, "Aligning", progress), output)
        else:
            write_lists(rescored, output, format)
    record_beside(skips, output)
    changed = sum(old.text != new.text for old, new in zip(given, rescored, strict=True))
    say(f"Wrote {output}: {changed:,} of {len(given):,} lists have a new best hypothesis")
