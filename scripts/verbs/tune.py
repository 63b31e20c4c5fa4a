from typing import Annotated

from alignment.corpus.reading import ReadOptions, read_corpus
from bam.scoring import ScoringOptions
from serving.formats import read_lists
from serving.journal import rescoring
from serving.rescorer import Rescorer
from serving.tuning import tune as choose_weights

from ..arguments import FLAT, CorpusPath, Jobs, Lists, LocalOutput, Model
from ..outputs import check_output
from ..skips import record_beside
from ..terminal import progress_bars, say


def tune(
    lists: Lists,
    /,
    *,
    corpus: CorpusPath,
    model: Model,
    output: LocalOutput,
    scoring: Annotated[ScoringOptions, FLAT] = ScoringOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Choose the rescoring weights that give the fewest errors on a development set."""
    check_output(output, lists, corpus)
    rescorer, speech = Rescorer(model, options=scoring), read_corpus(corpus, reading)
    given = list(read_lists(lists, reading.encoding))
    with (
        progress_bars() as progress,
        rescoring(rescorer, speech, given, output, jobs, progress) as (rescored, skips),
    ):
        weights, wer = choose_weights(speech, rescored)
        weights.save(output)
    record_beside(skips, output)
    say(
        f"Wrote {output}: λ {weights.first_pass:g}, LM weight {weights.lm_weight:g} and word bonus "
        f"{weights.word_bonus:g} give {wer:.2f}% WER on these lists"
    )
