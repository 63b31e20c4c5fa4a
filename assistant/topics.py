"""What each user talks about, by LDA, and groups of users who talk alike, by k-means."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from assistant.tables import is_table, read_table, write_table
from assistant.transfer.documents import count_words, to_matrix, vocabulary
from assistant.transfer.lda import lda
from bam.arrays import Doubles, Longs
from bam.errors import InputError
from bam.textfile import read_lines

NAME_WORDS = 5
MAX_TOPICS = 1000
MOST_GROUPS = 20
"""That are tried when their number is not given."""
FITS = 3
"""One fit may split a topic or merge two by chance, so users are grouped by several at once."""
_FORM = 'Write one object a line, such as {"speaker": "a", "text": "play some jazz"}'


@dataclass(frozen=True)
class TopicOptions:
    topics: int = 10
    """The length of a user's profile."""
    groups: int | None = None
    """By default the number, up to 20, that sets the groups apart best."""
    seed: int = 0
    """Of the random starts."""

    def __post_init__(self) -> None:
        if not 1 <= self.topics <= MAX_TOPICS:
            raise InputError("The number of topics is out of range", f"Give 1 to {MAX_TOPICS:,}")
        if (self.groups is not None and self.groups < 1) or not 0 <= self.seed < 2**32:
            raise InputError("A setting is out of range", "Give 1 group or more, and a 32-bit seed")


@dataclass(frozen=True)
class Profiles:
    users: list[str]
    shares: Doubles
    """(users, topics), each row summing to one."""
    groups: Longs
    """(users,) counted from 0, the largest first."""
    topic_names: list[str]
    group_names: list[str]
    silent: list[str]
    """The users who said no telling word, and have no profile."""

    def write(self, path: str | Path) -> None:
        """CSV with a row a user. Groups and topics count from 1."""
        topics = [f"topic {number}: {name}" for number, name in enumerate(self.topic_names, 1)]
        rows = zip(self.users, self.groups.tolist(), self.shares.tolist(), strict=True)
        named = ([user, group + 1, self.group_names[group], *own] for user, group, own in rows)
        write_table(path, ["user", "group", "name", *topics], named)


def read_said(path: str | Path, encoding: str = "utf-8") -> Iterator[tuple[str, str]]:
    """(user, text) from CSV of user,text, JSON Lines of "speaker" and "text", or a corpus."""
    if Path(path).is_dir():
        from assistant.request_log import RECOGNITIONS

        path = log if (log := Path(path, RECOGNITIONS)).is_file() else path
    if is_table(path):
        table = read_table(path, ("user", "text"), ("speaker", "text"), encoding=encoding)
        yield from ((user, text) for _, (user, text) in table.rows)
    elif str(path).lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json")):
        # Unlike a corpus, a log need not have ids or audio.
        lines = read_lines(path, encoding)
        yield from (_parse_said(text, path, line) for line, text in lines if text.strip())
    else:
        from alignment.corpus.reading import ReadOptions, read_corpus

        corpus = read_corpus(path, ReadOptions(encoding), measure=False)
        yield from ((one.speaker, one.text or "") for one in corpus.utterances)


def profile_users(
    said: Iterable[tuple[str, str]],
    options: TopicOptions = TopicOptions(),
    stop_words: Collection[str] = ENGLISH_STOP_WORDS,
) -> Profiles:
    """All that a user said is one document. Text without a user is left out."""
    bags: dict[str, Counter[str]] = defaultdict(Counter)
    for user, text in said:
        if user:
            bags[user].update({w: n for w, n in count_words(text).items() if w not in stop_words})
    everybody = np.array(sorted(bags), object)
    # A word of one user's own links them to nobody, and may be private.
    columns = vocabulary(bags.values(), least=2)
    if not columns:
        problem = f"No two of the {len(bags):,} users have a word in common, but for stop words"
        raise InputError(problem, "Give more text, with the user or speaker of each line")
    # Sorted, so that the order of the lines does not change the rounding.
    counts = to_matrix([bags[user] for user in everybody], columns).sorted_indices()
    heard = counts.sum(axis=1) > 0
    counts, words = counts[heard], list(columns)

    rng = np.random.default_rng(options.seed)
    fits = [lda(counts, options.topics, rng) for _ in range(FITS)]
    groups = _group(np.hstack([_places(*fit) for fit in fits]), options)
    shares, topics = normalize(fits[0][0], "l1"), fits[0][1]
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    names = _names(topics, words), _names((members @ counts).toarray(), words)
    return Profiles(everybody[heard].tolist(), shares, groups, *names, everybody[~heard].tolist())


def _places(mixes: Doubles, topics: Doubles) -> Doubles:
    """Points that are close for users with like words, even if LDA has split their topic in two."""
    _, basis = np.linalg.qr(np.sqrt(topics / topics.sum(axis=1, keepdims=True)).T)
    return normalize(mixes @ basis.T)


def _group(points: Doubles, options: TopicOptions) -> Longs:
    distinct = len(np.unique(points.round(6), axis=0))
    if options.groups and options.groups > distinct:
        problem = f"There are only {distinct:,} different profiles"
        raise InputError(problem, f"Ask for at most {distinct:,} groups")
    sample = np.random.default_rng(options.seed).permutation(len(points))[:2000]
    distances = pairwise_distances(points[sample])

    def separation(groups: Longs) -> float:
        scorable = 1 < len(np.unique(groups[sample])) < len(sample)
        return (
            silhouette_score(distances, groups[sample], metric="precomputed") if scorable else 0.0
        )

    sizes = [options.groups] if options.groups else range(1, min(MOST_GROUPS, distinct) + 1)
    tries = (
        KMeans(size, n_init=5, random_state=options.seed).fit_predict(points) for size in sizes
    )
    groups = max(tries, key=separation)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]


def _names(counts: Doubles, words: list[str]) -> list[str]:
    """For each row, the words that add most to its divergence from the sum of the rows."""
    own, usual = counts / counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    # The small second term ranks words by frequency where there is only one row.
    telling = own * (np.log((own + 1e-12) / usual) + 1e-3)
    best = np.argsort(-telling, axis=1, kind="stable")[:, :NAME_WORDS]
    pairs = zip(best, telling, strict=True)
    return [" ".join(words[i] for i in top if row[i] > 0) for top, row in pairs]


def _parse_said(text: str, path: str | Path, line: int) -> tuple[str, str]:
    try:
        record = json.loads(text)
        user, said = ("" if (v := record.get(k)) is None else v for k in ("speaker", "text"))
        f"{user}{said}".encode()
    except ValueError, AttributeError, RecursionError:
        raise InputError("The line is not a JSON object of text", _FORM, path, line) from None
    if type(user) not in (str, int) or type(said) is not str:
        raise InputError('"speaker" or "text" is not a string', _FORM, path, line)
    return str(user).strip(), said
