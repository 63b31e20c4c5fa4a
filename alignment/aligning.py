"""Aligning a corpus with its transcripts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.export import Interval, Timing
from alignment.features.extraction import Clip, batches, extract
from alignment.first_pass import FirstPass
from alignment.front_end import Guess, frames_of
from alignment.search.forced import align
from alignment.search.graph import Graph, transcript_graphs
from alignment.search.lattice import Route
from bam.arrays import Floats
from bam.errors import Skip
from bam.parallel import meanwhile, ordered_map
from bam.phones import SILENCE, StatePath


@dataclass(frozen=True)
class Aligned:
    utterance: Utterance
    frames: Floats
    """(T, D), speaker transforms included."""
    words: Sequence[str]
    """As the transcript spells them."""
    route: Route

    @property
    def path(self) -> StatePath:
        return self.route.path

    def timing(self, first_pass: FirstPass) -> Timing:
        """The words and phones. A score is the gain a frame over a model of any sound."""
        edges, phones = self.path.boundaries, self.path.phones
        gains = np.append(0, first_pass.background.gains(self.frames, self.route).cumsum())

        def intervals(
            labels: Iterable[str], first: np.ndarray, end: np.ndarray
        ) -> tuple[Interval, ...]:
            scores = (gains[end] - gains[first]) / (edges[end] - edges[first])
            columns = (x.tolist() for x in (edges[first], edges[end], scores))
            return tuple(map(Interval, labels, *columns, strict=True))

        spoken = np.flatnonzero(phones != SILENCE)
        names = map(first_pass.lexicon.phones.__getitem__, phones[spoken].tolist())
        return Timing(
            self.utterance.id,
            self.utterance.seconds,
            float(gains[-1] / len(self.frames)),
            intervals(self.words, *self.path.word_spans),
            intervals(names, spoken, spoken + 1),
        )


def align_groups(
    first_pass: FirstPass, groups: Iterable[Group], jobs: int | None = 1
) -> Iterator[Aligned | Skip]:
    """The alignment of each utterance that fits its transcript, and the reason for each other."""
    for batch in batches(groups, jobs):
        yield from _align_batch(first_pass, batch, jobs)


def guess_by_text(graphs: Mapping[str, Graph]) -> Guess:
    """Find a speaker's transform by aligning each utterance that has a graph under its id."""

    def guess(clip: Clip, model: AcousticModel) -> StatePath | None:
        graph = graphs.get(clip.utterance.id)
        route = align(graph, model, clip.frames) if graph else None
        return route.path if route else None

    return guess


def _align_batch(
    first_pass: FirstPass, groups: list[Group], jobs: int | None
) -> Iterator[Aligned | Skip]:
    texts = {u.id: u.text or "" for u in chain.from_iterable(groups)}
    lexicon = first_pass.vocabulary.covering(texts.values())
    words = {name: lexicon.encode(text) for name, text in texts.items()}
    # OpenFst holds the GIL, so it works while the other threads are busy with audio.
    compiled = meanwhile(list, transcript_graphs(lexicon, [ids for _, ids in words.values()]), jobs)
    heard, skips = extract(first_pass.mfcc, groups, jobs)
    graphs = dict(zip(words, compiled.result(), strict=True))

    def settle(clip: Clip) -> Aligned | Skip:
        name, frames = clip.utterance.id, clip.frames
        route = align(graphs[name], first_pass.model, frames)
        if skip := first_pass.background.judge(name, frames, route):
            return skip
        assert route
        return Aligned(clip.utterance, frames, words[name][0], route)

    yield from skips
    clips = frames_of(first_pass, heard, guess_by_text(graphs), jobs)
    yield from ordered_map(settle, clips, jobs)
