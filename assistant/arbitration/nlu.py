"""What a command asks for: its domain, its action and the kinds of entity in it."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, pairwise

import numpy as np
from scipy.sparse import csr_matrix

from assistant.arbitration.vocabulary import shared_tokens
from bam.arrays import Flags, Floats, Longs, offsets_of
from serving.evaluation import scored_words

MAX_TERMS, MAX_INTENTS, MAX_ENTITIES = 30_000, 300, 100
"""The commonest are kept."""
_EDGE, _RARE = "<edge>", "<rare>"


@dataclass(frozen=True)
class Meaning:
    domain: str = ""
    action: str = ""
    entities: tuple[str, ...] = ()
    """Kinds, such as `person`, in alphabetical order."""


@dataclass(frozen=True)
class Nlu:
    """A linear SVM for each domain, action and entity, on words and pairs of words."""

    terms: tuple[str, ...]
    intents: tuple[tuple[str, str], ...]
    """The domains and actions that occur together."""
    entities: tuple[str, ...]
    weights: Floats
    """(terms + 1, intents + entities), with the biases last."""

    def understand(self, text: str) -> Meaning:
        if not self.intents:
            return Meaning()
        rows = _rows(scored_words(text), self._numbers)
        scores = self.weights[rows].sum(axis=0) / max(len(rows), 1) ** 0.5 + self.weights[-1]
        intents, entities = np.split(scores, [len(self.intents)])
        domain, action = self.intents[int(intents.argmax())]
        return Meaning(domain, action, tuple(compress(self.entities, entities > 0)))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.terms)}


def train_nlu(examples: Iterable[tuple[str, Meaning, str]]) -> Nlu:
    """Learn from texts, their meanings and their speakers. Without any, no text means anything."""
    said = [(tuple(scored_words(text)), meaning, speaker) for text, meaning, speaker in examples]
    if not said:
        return Nlu((), (), (), np.zeros((1, 0), np.float32))
    sentences, meanings = zip(*dict.fromkeys(example[:2] for example in said), strict=True)
    # The rare words teach what an unknown one, such as a name, says in its place.
    known = set(shared_tokens((words for words, *_ in said), [speaker for *_, speaker in said]))
    counts = Counter(chain.from_iterable(_terms(words, known) for words in sentences))
    terms = [term for term, _ in counts.most_common(MAX_TERMS)]
    numbers = {term: number for number, term in enumerate(terms)}
    inputs = _matrix([_rows(words, numbers) for words in sentences], len(terms))

    intents = Counter((m.domain, m.action) for m in meanings).most_common(MAX_INTENTS)
    kinds = Counter(kind for m in meanings for kind in m.entities).most_common(MAX_ENTITIES)
    pairs, entities = [pair for pair, _ in intents], sorted(kind for kind, _ in kinds)
    domains, actions = np.array([(m.domain, m.action) for m in meanings], object).T
    of_domain = {d: _separate(inputs, domains == d) for d in {domain for domain, _ in pairs}}
    of_action = {a: _separate(inputs, actions == a) for a in {action for _, action in pairs}}
    columns = [of_domain[domain] + of_action[action] for domain, action in pairs]
    columns += [_separate(inputs, np.array([e in m.entities for m in meanings])) for e in entities]
    return Nlu(tuple(terms), tuple(pairs), tuple(entities), np.column_stack(columns))


def _terms(words: Sequence[str], known: Container[str]) -> list[str]:
    words = [word if word in known else _RARE for word in words]
    return [*words, *map(" ".join, pairwise([_EDGE, *words, _EDGE]))]


def _rows(words: Sequence[str], numbers: dict[str, int]) -> list[int]:
    return sorted({numbers[term] for term in _terms(words, numbers) if term in numbers})


def _matrix(rows: Sequence[list[int]], width: int) -> csr_matrix:
    """Each row has unit length."""
    lengths: Longs = np.array(list(map(len, rows)))
    values, columns = np.repeat(lengths, lengths) ** -0.5, list(chain.from_iterable(rows))
    return csr_matrix((values, columns, offsets_of(lengths)), (len(rows), width))


def _separate(inputs: csr_matrix, members: Flags) -> Floats:
    """The weights and the bias that tell the members from the rest."""
    from sklearn.svm import LinearSVC

    if members.all():
        return np.append(np.zeros(inputs.shape[1]), 1).astype(np.float32)
    svm = LinearSVC(C=2, dual=True, tol=0.01, random_state=0).fit(inputs, members)
    return np.append(svm.coef_, svm.intercept_).astype(np.float32)
