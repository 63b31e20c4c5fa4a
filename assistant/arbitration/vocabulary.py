"""Which words a model that serves every user may hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

MIN_SPEAKERS = 3
"""One user's contacts are private, and would not help with another's."""


def shared_tokens(said: Iterable[Sequence[str]], speakers: Sequence[str]) -> list[str]:
    """Those that enough speakers use, the commonest first."""
    counts: Counter[str] = Counter()
    heard_from: dict[str, set[str]] = defaultdict(set)
    needed = min(MIN_SPEAKERS, len(set(speakers)))
    for tokens, speaker in zip(said, speakers, strict=True):
        counts.update(tokens)
        for token in tokens:
            if len(known := heard_from[token]) < needed:
                known.add(speaker)
    return [token for token, _ in counts.most_common() if len(heard_from[token]) == needed]
