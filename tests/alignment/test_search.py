"""The search, against an exhaustive one that knows nothing of graphs."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp

from alignment.acoustic_model import AcousticModel
from alignment.hypotheses import word_posteriors
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import PAUSE, build_lexicon
from alignment.language.transducers import positions_in
from alignment.search.beam import Search, SearchOptions
from alignment.search.confusion import confusion_network
from alignment.search.forced import LM_WEIGHT, align, align_alternatives
from alignment.search.graph import decoding_graph, transcript_graphs
from alignment.search.lattice import NO_WORD, Lattice
from alignment.tree import LEAF, LEFT, POSITION, RIGHT, Tree, triphones_of
from bam.mixture import Mixture
from bam.phones import SILENCE, STATES, Position, StatePath

LEXICON = build_lexicon(
    {
        "a": {("A",): 1.0, ("B", "A"): 0.5},
        "ab": {("A", "B"): 1.0},
        "abb": {("A", "B"): 1.0},
        "cab": {("C", "A", "B"): 1.0},
    }
)
WIDE = SearchOptions(beam=1e4, lattice_beam=1e4, max_active=10**5, lm_weight=LM_WEIGHT)


def random_model(seed):
    """Each state asks one random question about its context."""
    random, roots = np.random.default_rng(seed), STATES * len(LEXICON.phones)
    columns = np.append(random.choice([LEFT, POSITION, RIGHT], roots), [LEAF] * 2 * roots)
    children = np.append(roots + 2 * np.arange(roots), np.arange(2 * roots))
    answers = random.random((3 * roots, len(LEXICON.phones))) < 0.5
    tree = Tree(columns.astype(np.int32), answers, children.astype(np.int32))
    mixtures = [
        Mixture(np.full(2, 0.5), 3 * random.normal(size=(2, 4)), np.ones((2, 4))).rows
        for _ in range(2 * roots)
    ]
    return AcousticModel.of(tree, mixtures, random.uniform(0.2, 0.8, 2 * roots))


def random_frames(seed, count):
    return 3 * np.random.default_rng(seed).normal(size=(count, 4)).astype(np.float32)


def spellings(words, room):
    """Every (phones, positions, log-probability) that says the words in at most `room` phones."""
    variants = [range(*LEXICON.word_offsets[word : word + 2]) for word in words]
    for chosen, pauses in product(product(*variants), product(range(room), repeat=len(words) + 1)):
        phones, positions = [SILENCE] * pauses[0], [Position.SINGLE] * pauses[0]
        for variant, pause in zip(chosen, pauses[1:], strict=True):
            own = LEXICON.phone_ids[slice(*LEXICON.phone_offsets[variant : variant + 2])]
            phones += [*own, *[SILENCE] * pause]
            positions += [*positions_in(np.array([len(own)])), *[Position.SINGLE] * pause]
        if 0 < len(phones) <= room:
            pausing = sum(pauses) * np.log(PAUSE) + len(pauses) * np.log1p(-PAUSE)
            yield phones, positions, pausing + LEXICON.log_probs[list(chosen)].sum()


def exhaustive(model, frames, words):
    """The best `am / LM_WEIGHT + lm` for the words, by plain Viterbi on each spelling."""
    table = np.array([model.mixture(s).log_likelihoods(frames) for s in range(len(model.loops))])
    best = -np.inf
    for phones, positions, lm in spellings(words, len(frames) // STATES):
        path = StatePath(np.array(phones), np.array(positions), np.ones((len(phones), STATES)))
        senones = model.tree.senones(triphones_of(path)).ravel()
        stay, leave = np.log(model.loops[senones]), np.log1p(-model.loops[senones])
        scores = np.append(0, np.full(len(senones) - 1, -np.inf)) + table[senones, 0]
        for t in range(1, len(frames)):
            moved = np.append(-np.inf, (scores + leave)[:-1])
            scores = np.maximum(scores + stay, moved) + table[senones, t]
        best = max(best, (scores[-1] + leave[-1]) / LM_WEIGHT + lm)
    return best


def path_score(model, frames, path):
    senones = model.tree.label_frames(path)
    emissions = sum(model.mixture(s).log_likelihoods(frames)[t] for t, s in enumerate(senones))
    return emissions + model.transition_scores(triphones_of(path), path.durations).sum()


@pytest.mark.parametrize("seed", range(4))
def test_alignment_finds_the_best_of_all_paths(seed):
    model, frames, words = random_model(seed), random_frames(seed, 20), LEXICON.ids(["a", "cab"])
    route = align(next(transcript_graphs(LEXICON, [words])), model, frames)
    assert route.am / LM_WEIGHT + route.lm == pytest.approx(exhaustive(model, frames, words), 1e-4)
    assert route.am == pytest.approx(path_score(model, frames, route.path), 1e-4)
    assert list(route.words) == list(words)
    assert route.path.durations.sum() == len(frames)


def test_too_few_frames_for_the_transcript_give_no_alignment():
    graph = next(transcript_graphs(LEXICON, [LEXICON.ids(["cab", "cab"])]))
    assert align(graph, random_model(0), random_frames(0, 17)) is None
    assert align(graph, random_model(0), random_frames(0, 18))


def test_a_long_search_prunes_its_trellis_and_still_finds_the_path_that_made_the_frames():
    model, random = random_model(0), np.random.default_rng(0)
    words = LEXICON.ids(random.choice(["ab", "cab"], 6000))
    phones = [
        LEXICON.phone_ids[slice(*LEXICON.phone_offsets[v : v + 2])]
        for v in LEXICON.word_offsets[words]
    ]
    durations = random.integers(1, 5, (sum(map(len, phones)), STATES)).astype(np.int32)
    truth = StatePath(
        np.concatenate(phones), positions_in(np.array([*map(len, phones)])), durations
    )
    frames = model.gaussians.means[2 * model.tree.label_frames(truth)].astype(np.float32)
    options = SearchOptions(beam=20, lattice_beam=0, max_active=50)
    lattice = Search(next(transcript_graphs(LEXICON, [words])), model, options).lattice(frames)
    found = lattice.route(lattice.best(lattice.scores(options.lm_weight))).path
    assert np.array_equal(found.phones, truth.phones)
    assert (found.boundaries == truth.boundaries).mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_decoding_finds_the_best_of_all_sentences(seed):
    model, frames = random_model(seed), random_frames(seed, 11)
    lm = estimate([["a", "cab"], ["ab", "a", "a"], ["abb"], ["a", "ab"]], KneserNeyOptions(order=2))
    sentences = [s for n in range(4) for s in product(LEXICON.words[1:], repeat=n)]
    truth = {s: exhaustive(model, frames, LEXICON.ids(s)) + lm.score(s) for s in sentences}
    lattice = Search(decoding_graph(LEXICON, lm), model, WIDE).lattice(frames)
    scores = lattice.scores(LM_WEIGHT)
    routes = [lattice.route(path) for path in lattice.n_best(scores, 1000)]
    found = {tuple(LEXICON.words[w] for w in r.words): r.am / LM_WEIGHT + r.lm for r in routes}
    best = max(truth, key=truth.get)
    assert len(found) == len(routes) > 5
    assert next(iter(found.items())) == (best, pytest.approx(truth[best], abs=0.01))
    assert (np.diff([*found.values()]) < 1e-9).all()
    assert all(score < truth[sentence] + 0.01 for sentence, score in found.items())


def test_hypotheses_aligned_together_score_as_they_do_alone():
    model, frames = random_model(1), random_frames(1, 40)
    texts = ["a cab", "ab cab", "a cab ab", "", "cab " * 9, "a cab"]
    sentences = [LEXICON.encode(text)[1] for text in texts]
    together = align_alternatives(LEXICON, sentences, model, frames)
    alone = [align(graph, model, frames) for graph in transcript_graphs(LEXICON, sentences)]
    assert [route is None for route in together] == [False] * 4 + [True, False]
    for shared, single, words in zip(together, alone, sentences, strict=True):
        if single:
            assert list(shared.words) == list(words)
            assert shared.am == pytest.approx(path_score(model, frames, shared.path), 1e-4)
            assert shared.am == pytest.approx(single.am, 0.02)


def word_lattice(links, times):
    source, target, words, scores = map(np.array, zip(*links, strict=True))
    unused = np.zeros((len(links), 4), np.int32), np.ones((len(links), 3), np.int32)
    numbers = (np.asarray(array, np.int32) for array in (times, source, target, words))
    return Lattice(*numbers, *unused, np.zeros(len(links)), scores.astype(float))


def all_paths(lattice, node=0):
    if node == len(lattice.times) - 1:
        yield []
    for link in np.flatnonzero(lattice.source == node):
        yield from ([link, *rest] for rest in all_paths(lattice, lattice.target[link]))


@pytest.mark.parametrize("seed", range(10))
def test_n_best_and_posteriors_agree_with_listing_every_path(seed):
    random = np.random.default_rng(seed)
    pairs = [*pairwise(range(7)), *(sorted(random.choice(7, 2, replace=False)) for _ in range(12))]
    links = [(*pair, random.integers(-1, 3), random.normal()) for pair in sorted(map(tuple, pairs))]
    lattice, best = word_lattice(links, range(7)), {}
    paths = sorted(all_paths(lattice), key=lambda path: -lattice.lm[path].sum())
    for path in paths:
        best.setdefault(tuple(w for w in lattice.words[path] if w != NO_WORD), path)
    assert [list(path) for path in lattice.n_best(lattice.lm, 10)] == list(best.values())[:10]
    totals = np.array([lattice.lm[path].sum() for path in paths])
    shares = np.exp(totals - logsumexp(totals))
    expected = [shares[[link in path for path in paths]].sum() for link in range(len(links))]
    np.testing.assert_allclose(lattice.posteriors(lattice.lm), expected)


def test_a_confusion_network_adds_up_a_word_over_the_paths_that_say_it():
    # 1 2 (0.4), 3 4 (0.35) and 3 5 2 (0.25): no path says the likeliest words, 3 2.
    links = [
        (0, 1, 1, 0.4),
        (0, 2, 3, 0.6),
        (2, 1, 5, 0.25 / 0.6),
        (1, 3, 2, 1),
        (2, 3, 4, 0.35 / 0.6),
    ]
    lattice = word_lattice([(*link[:3], np.log(link[3])) for link in links], range(4))
    network = confusion_network(lattice, lattice.lm, np.array([3, 2]))
    np.testing.assert_allclose(network.of(np.array([3, 2])), [0.6, 0.65])
    np.testing.assert_allclose(network.posteriors.sum(axis=1), 1)


def test_a_long_lattice_gets_its_posteriors_piece_by_piece():
    shares = np.random.default_rng(0).uniform(0.5, 1, 400)
    links = []
    for slot, share in enumerate(shares):
        links += [
            (2 * slot, 2 * slot + 1, w, np.log(p)) for w, p in ((slot, share), (999, 1 - share))
        ]
        links.append((2 * slot + 1, 2 * slot + 2, NO_WORD, 0))
    lattice = word_lattice(links, 25 * np.arange(801))
    path = lattice.best(lattice.lm)
    assert len(list(lattice.pieces(lattice.lm, path))) > 3
    np.testing.assert_allclose(word_posteriors(lattice, lattice.lm, path), shares, atol=1e-6)
