"""Ranking hypotheses anew with a back-off acoustic model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import reduce
from itertools import chain, compress
from operator import and_

import numpy as np

from alignment.aligning import guess_by_text
from alignment.corpus.groups import speaker_groups
from alignment.corpus.utterance import Corpus, Utterance
from alignment.decoding import Decoded
from alignment.features.extraction import Clip, batches, extract
from alignment.features.projection import normalise
from alignment.first_pass import FirstPass
from alignment.front_end import frames_of
from alignment.hypotheses import LIST_SIZE, hypotheses_of, with_confidences, word_posteriors
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.search.forced import align_alternatives
from alignment.search.graph import transcript_graphs
from alignment.search.lattice import NO_WORD, Lattice
from alignment.tree import triphones_of
from bam.arrays import Doubles, Floats, Longs, offsets_of
from bam.errors import InputError, Skip
from bam.nbest import NBest
from bam.parallel import ordered_map
from bam.phones import StatePath
from bam.scoring import ScoringOptions, score_paths, score_triphones
from bam.storage import Location
from bam.store import Store
from bam.weights import Weights
from serving.evaluation import stranger
from serving.ranking import rank
from serving.stores import open_store


@dataclass(frozen=True)
class Rescored:
    nbest: NBest
    skip: Skip | None = None
    """Why the list is as it came."""


class Rescorer:
    """Rescores N-best lists of any recogniser, and the first pass's lattices.

    `model` is a folder, a `redis://` address or an open store. Threads may share a rescorer.
    """

    def __init__(
        self,
        model: Location | Store,
        weights: Weights = Weights(),
        options: ScoringOptions = ScoringOptions(),
    ) -> None:
        self.store = open_store(model) if isinstance(model, Location) else model
        self.first_pass = FirstPass.from_bytes(self.store.first_pass(), "The model's first pass")
        self.weights, self.options = weights, options

    def with_weights(self, weights: Weights) -> Rescorer:
        """A rescorer that shares this one's model."""
        other = copy(self)
        other.weights = weights
        return other

    def require(self, first_pass: FirstPass) -> None:
        """Refuse a first pass that is not the model's own: its frames would mean nothing here."""
        if first_pass.digest != self.store.manifest.first_pass_digest:
            raise InputError(
                "The model was trained with another first pass",
                "Use the one that it holds, or train a model with this one",
            )

    def rescore(self, samples: Floats, nbest: NBest) -> NBest:
        """One list, with its audio as one channel in [-1, 1] at `first_pass.mfcc.rate`."""
        mfcc = self.first_pass.mfcc
        utterance = Utterance(nbest.id, "", nbest.id, samples=len(samples), rate=mfcc.rate)
        clip = Clip(utterance, mfcc(samples))
        normalise([clip.frames])
        return next(self._rescore_groups([[clip]], {nbest.id: nbest}, {nbest.id}, jobs=1)).nbest

    def rescore_corpus(
        self,
        corpus: Corpus,
        lists: Iterable[NBest],
        jobs: int | None = None,
        done: Iterable[str] = (),
    ) -> Iterator[Rescored]:
        """Every list but those whose ids are `done`, a speaker after another."""
        by_id = {nbest.id: nbest for nbest in lists}
        known = {u.id for u in corpus.utterances} | {skip.id for skip in corpus.skipped}
        if strangers := by_id.keys() - known:
            raise stranger(min(strangers))
        wanted = by_id.keys() - done
        groups = [g for g in speaker_groups(corpus.utterances) if any(u.id in wanted for u in g)]
        yield from (Rescored(by_id[s.id], skip=s) for s in corpus.skipped if s.id in wanted)
        for batch in batches(groups, jobs):
            heard, skips = extract(self.first_pass.mfcc, batch, jobs)
            yield from (Rescored(by_id[s.id], skip=s) for s in skips if s.id in wanted)
            yield from self._rescore_groups(heard, by_id, wanted, jobs)

    def rescore_lattice(self, decoded: Decoded, lexicon: Lexicon, size: int = LIST_SIZE) -> NBest:
        """The `size` best hypotheses of a lattice that this model's first pass made.

        The lattice is scored at order 1. A model of higher order then scores those hypotheses.
        """
        name = decoded.utterance.id
        return self.draw_list(name, decoded.frames, decoded.lattice, lexicon.words, size)[0]

    def draw_list(
        self, name: str, frames: Floats, lattice: Lattice, spellings: Sequence[str], size: int
    ) -> tuple[NBest, Longs]:
        """As `rescore_lattice`, with the links of the best."""
        weights, bam = self.weights, self._score_links(lattice, frames)
        scores = weights.score(lattice.am, bam, lattice.lm, lattice.words != NO_WORD)
        paths = lattice.n_best(scores, size)
        if self.store.manifest.order == 1:
            totals = np.array([bam[path].sum() for path in paths])
        else:
            totals = self._score_paths(frames, [lattice.route(p).path for p in paths])
        order, ranked = rank(hypotheses_of(lattice, paths, spellings), totals, weights)
        best = paths[order[0]]
        confidences = weights.confidences(word_posteriors(lattice, scores, best))
        return with_confidences(name, ranked, confidences), best

    def _rescore_groups(
        self,
        heard: Sequence[Sequence[Clip]],
        lists: Mapping[str, NBest],
        wanted: set[str],
        jobs: int | None,
    ) -> Iterator[Rescored]:
        first_pass = self.first_pass
        own = [lists[c.utterance.id] for c in chain(*heard) if c.utterance.id in lists]
        lexicon = first_pass.vocabulary.covering(h.text for one in own for h in one.hypotheses)
        # Each list's first hypothesis stands in for a transcript, to find the speaker's transform.
        guides = [one for one in own if one.hypotheses and first_pass.unadapted]
        graphs = transcript_graphs(lexicon, [lexicon.encode(one.text)[1] for one in guides])
        guess = guess_by_text(dict(zip((one.id for one in guides), graphs, strict=True)))
        clips = [c for c in frames_of(first_pass, heard, guess, jobs) if c.utterance.id in wanted]
        return ordered_map(lambda c: self._rescore(c, lists[c.utterance.id], lexicon), clips, jobs)

    def _rescore(self, clip: Clip, nbest: NBest, lexicon: Lexicon) -> Rescored:
        if not nbest.hypotheses:
            return Rescored(nbest)
        spelled, words = zip(*(lexicon.encode(h.text) for h in nbest.hypotheses), strict=True)
        routes = align_alternatives(lexicon, words, self.first_pass.model, clip.frames)
        # An unknown word is aligned as noise, which is fair only if every hypothesis has it.
        unknown = [Counter(compress(s, w == UNKNOWN)) for s, w in zip(spelled, words, strict=True)]
        shared = reduce(and_, unknown)
        judged = {i: r.path for i, r in enumerate(routes) if r and unknown[i] == shared}
        if not judged:
            reason = "Each hypothesis has an unknown word of its own, or cannot be aligned."
            return Rescored(nbest, Skip(nbest.id, reason))
        bam = np.full(len(routes), np.nan)
        bam[list(judged)] = self._score_paths(clip.frames, list(judged.values()))
        _, ranked = rank(nbest.hypotheses, bam, self.weights)
        return Rescored(NBest(nbest.id, tuple(ranked)))

    def _score_paths(self, frames: Floats, paths: Sequence[StatePath]) -> Doubles:
        """The BAM's emissions with the first pass's transitions, so that it compares with `am`."""
        if not paths:
            return np.zeros(0)
        triphones = np.concatenate([triphones_of(path) for path in paths])
        durations = np.concatenate([path.durations for path in paths])
        transitions = self.first_pass.model.transition_scores(triphones, durations)
        totals = np.add.reduceat(transitions, offsets_of([len(p.phones) for p in paths])[:-1])
        return totals + score_paths(self.store, frames, paths, self.options)

    def _score_links(self, lattice: Lattice, frames: Floats) -> Doubles:
        """(L,) as `_score_paths`. A link that the model cannot score keeps its first score."""
        sounds = np.flatnonzero(lattice.sounds)
        triphones, durations = lattice.triphones[sounds], lattice.durations[sounds]
        starts, ends = lattice.times[lattice.source[sounds]], lattice.times[lattice.target[sounds]]
        left, phones, positions, right = triphones.T
        left, right = np.where(starts == 0, -1, left), np.where(ends == len(frames), -1, right)
        scores = self.first_pass.model.transition_scores(triphones, durations) + score_triphones(
            self.store, frames, left, phones, positions, right, starts, durations, self.options
        )
        bam = lattice.am.copy()
        bam[sounds] = np.where(np.isnan(scores), bam[sounds], scores)
        return bam
