"""Growing the phonetic decision tree, with questions that the data suggests."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage

from alignment.training.examples import TrainingSet
from alignment.training.moments import add_moments
from alignment.training.options import MAX_SENONES
from alignment.tree import LEAF, LEFT, PHONE, POSITION, RIGHT, Tree, triphones_of
from bam.arrays import Doubles, Flags, Ints, Longs
from bam.estimation import VARIANCE_FLOOR
from bam.phones import FIRST_SPEECH_PHONE, STATES, Position
from bam.simd import kernel

FEWEST_FRAMES = 80
"""No split leaves a senone with fewer."""
_POSITION_SETS = (
    [[position] for position in Position]
    + [[Position.BEGIN, Position.SINGLE], [Position.END, Position.SINGLE]]
)  # fmt: skip


@dataclass(frozen=True)
class Questions:
    columns: Ints
    """(Q,) the column of the triphone that each asks about."""
    answers: Flags
    """(Q, values)"""


def grow_tree(data: TrainingSet, phones: int, rate: float, senones: int | None = None) -> Tree:
    """Split the leaf that gains most likelihood, while any can be split.

    It stops at `senones`, or else after `rate` splits for each distinct triphone. So the size
    follows the variety of the speech: many hours of a few words need no more senones than one.
    """
    triphones, moments = _triphone_moments(data, phones)
    questions = _questions(triphones, moments, phones)
    sums = np.empty((RIGHT + 1, questions.answers.shape[1], moments.shape[-1]))
    sides = np.empty((3, moments.shape[-1]))
    asked, children = [LEAF] * (STATES * phones), [0] * (STATES * phones)
    queue: list[tuple[float, int, int, int, Longs]] = []

    def consider(node: int, state: int, members: Longs) -> None:
        gain, question = _best_question(
            triphones, moments[state], members, questions.columns, questions.answers, sums, sides
        )
        if gain > 0:
            heapq.heappush(queue, (-gain, node, question, state, members))

    for phone in range(FIRST_SPEECH_PHONE, phones):
        for state in range(STATES):
            consider(STATES * phone + state, state, np.flatnonzero(triphones[:, PHONE] == phone))
    wanted = senones or min(STATES * phones + int(rate * len(triphones)), MAX_SENONES)
    for _ in range(wanted - STATES * phones):
        if not queue:
            break
        _, node, question, state, members = heapq.heappop(queue)
        asked[node], children[node] = question, len(asked)
        answers = questions.answers[question, triphones[members, questions.columns[question]]]
        for side in (members[~answers], members[answers]):
            consider(len(asked), state, side)
            asked.append(LEAF)
            children.append(0)

    leaves = np.array(asked) == LEAF
    return Tree(
        np.where(leaves, LEAF, questions.columns[asked]).astype(np.int32),
        questions.answers[asked] & ~leaves[:, None],
        np.where(leaves, np.cumsum(leaves) - 1, children).astype(np.int32),
    )


def _triphone_moments(data: TrainingSet, phones: int) -> tuple[Ints, Doubles]:
    """The (n, 4) triphones that occur, and the (STATES, n, 2D + 1) moments of their frames."""
    shape = phones, phones, len(Position), phones
    tokens = np.concatenate([triphones_of(path) for _, path in data.aligned()])
    codes, kinds = np.unique(np.ravel_multi_index(tuple(tokens.T), shape), return_inverse=True)
    durations = np.concatenate([path.durations for _, path in data.aligned()])
    classes = np.repeat(kinds[:, None] + len(codes) * np.arange(STATES), durations.ravel())
    moments = np.zeros((STATES, len(codes), 2 * data.frames.shape[1] + 1))
    add_moments(data.frames, data.picks(), classes, moments.reshape(-1, moments.shape[-1]))
    return np.column_stack(np.unravel_index(codes, shape)).astype(np.int32), moments


def _questions(triphones: Ints, moments: Doubles, phones: int) -> Questions:
    """Each phone alone, and the clusters of phones that sound alike in each of their states."""
    values = np.eye(max(phones, len(Position)), dtype=bool)
    sets = list(values[:phones])
    for state_moments in moments:
        sums = values[:phones, triphones[:, PHONE]] @ state_moments
        heard = np.flatnonzero(sums[:, -1])
        clusters = list(values[heard])
        if len(heard) > 2:
            means = sums[heard, : sums.shape[1] // 2] / sums[heard, -1:]
            for first, second in linkage(means, "ward")[:-1, :2].astype(int):
                clusters.append(clusters[first] | clusters[second])
        sets += clusters
    contexts = np.unique(sets, axis=0)
    positions = [values[members].any(axis=0) for members in _POSITION_SETS]
    columns = np.repeat([LEFT, RIGHT, POSITION], [len(contexts), len(contexts), len(positions)])
    return Questions(columns.astype(np.int32), np.vstack((contexts, contexts, positions)))


@kernel
def _best_question(
    triphones: Ints,
    moments: Doubles,
    members: Longs,
    columns: Ints,
    answers: Flags,
    sums: Doubles,
    sides: Doubles,
) -> tuple[float, int]:
    """The gain in log-likelihood of the best way to split `members` in two, and its question."""
    whole, yes, no = sides[0], sides[1], sides[2]
    sums[:], whole[:] = 0, 0
    for member in members:
        _add(moments[member], whole)
        for column in (LEFT, POSITION, RIGHT):
            _add(moments[member], sums[column, triphones[member, column]])
    best, choice = -np.inf, 0
    for question in range(len(columns)):
        yes[:] = 0
        for value in range(answers.shape[1]):
            if answers[question, value] and sums[columns[question], value, -1]:
                _add(sums[columns[question], value], yes)
        if FEWEST_FRAMES <= yes[-1] <= whole[-1] - FEWEST_FRAMES:
            for i in range(len(whole)):
                no[i] = whole[i] - yes[i]
            likelihood = _log_likelihood(yes) + _log_likelihood(no)
            if likelihood > best:
                best, choice = likelihood, question
    return best - _log_likelihood(whole) if whole[-1] else 0.0, choice


@kernel
def _add(part: Doubles, total: Doubles) -> None:
    for i in range(len(part)):
        total[i] += part[i]


@kernel
def _log_likelihood(moments: Doubles) -> float:
    """Of frames under their own Gaussian, less a constant for each."""
    dim, share, determinant = len(moments) // 2, 1 / moments[-1], 1.0
    for d in range(dim):
        determinant *= max(moments[dim + d] * share - (moments[d] * share) ** 2, VARIANCE_FLOOR)
    return -0.5 * moments[-1] * np.log(determinant)
