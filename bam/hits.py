"""How much context a model has for some speech: the paper's hit ratios."""

from collections.abc import Sequence

import numpy as np

from bam.arrays import Longs
from bam.mphone import BLANK, CONTEXT, backoff_chains, extract, state_keys
from bam.phones import FIRST_SPEECH_PHONE, STATES, StatePath
from bam.store import Store


def count_hits(store: Store, paths: Sequence[StatePath]) -> Longs:
    """(M + 1, M + 1) the paths' states of speech, by the left and right context of the longest
    M-phone that the model has for each."""
    order, hits = store.manifest.order, np.zeros((store.manifest.order + 1,) * 2, np.int64)
    keys = extract(paths, order, store.manifest.word_positions).keys
    if len(keys := keys[keys[:, 0] >= STATES * FIRST_SPEECH_PHONE]):
        mphones, chains = backoff_chains(state_keys(keys), order)
        levels = (store.lookup(mphones).counts[chains] > 0) * np.arange(order + 1)
        longest = mphones[chains[np.arange(len(chains)), levels.argmax(axis=1)]]
        left, right = ((longest[:, CONTEXT + side :: 2] != BLANK).sum(axis=1) for side in (0, 1))
        np.add.at(hits, (left, right), 1)
    return hits
