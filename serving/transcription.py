"""From audio to the best text: decoding, and rescoring the lattices in the same sweep."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from alignment.aligning import align_groups
from alignment.corpus.groups import Group, speaker_groups
from alignment.corpus.utterance import Corpus
from alignment.decoding import Decoded, Decoder
from alignment.export import Timing
from alignment.first_pass import FirstPass
from alignment.hypotheses import LIST_SIZE, best_list
from bam.errors import Skip
from bam.nbest import NBest
from bam.weights import Weights
from serving.rescorer import Rescorer


def transcribe(
    decoder: Decoder,
    groups: Iterable[Group],
    judge: Weights | Rescorer = Weights(),
    size: int = LIST_SIZE,
    jobs: int | None = None,
) -> Iterator[NBest | Skip]:
    """Each utterance's `size` best hypotheses: by the first pass alone, or with a BAM."""
    if isinstance(judge, Rescorer):
        judge.require(decoder.first_pass)

    def finish(decoded: Decoded) -> NBest:
        if isinstance(judge, Rescorer):
            return judge.rescore_lattice(decoded, decoder.lexicon, size)
        return best_list(decoded.utterance.id, decoded.lattice, decoder.lexicon, judge, size)

    return decoder.map_groups(finish, groups, jobs)


def best_timings(
    first_pass: FirstPass, corpus: Corpus, lists: Iterable[NBest], jobs: int | None = None
) -> Iterator[Timing | Skip]:
    """The word and phone times of each list's first hypothesis, however badly it fits."""
    texts = {nbest.id: nbest.text for nbest in lists}
    said = [replace(u, text=texts[u.id]) for u in corpus.utterances if u.id in texts]
    lenient = replace(first_pass, background=replace(first_pass.background, least_fit=-math.inf))
    for result in align_groups(lenient, speaker_groups(said), jobs):
        yield result if isinstance(result, Skip) else result.timing(first_pass)
