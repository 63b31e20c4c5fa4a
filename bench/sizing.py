"""The sizing table: `bam train --plan` on real speech, as if there were more of it.

usage: sizing.py CORPUS FIRST_PASS
"""

import sys
import tracemalloc
from dataclasses import replace

from alignment.corpus.reading import read_corpus
from alignment.first_pass import FirstPass
from mr.options import TrainingOptions
from mr.plan import plan
from mr.source import audio_source

HOURS = (100, 1_000, 9_000, 87_000)


def main(corpus, first_pass):
    tracemalloc.start()
    speech = read_corpus(corpus)
    listed = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    source = audio_source([speech], FirstPass.load(first_pass), TrainingOptions())
    print(
        "| Hours | Reducers | Shuffle, GB | Gaussians | Model, GB | Reducer, MB | Core-hours |",
        end="",
    )
    print(" Driver, GB |")
    print("|---" * 8 + "|")
    for hours in HOURS:
        more = [count * hours / source.hours for count in source.expected]
        size = plan(replace(source, expected=more))
        print(
            f"| {hours:,} | {size.reducers} | {size.shuffle_bytes / 1e9:,.0f}"
            f" | {size.gaussians / 1e6:.1f}M | {size.model_bytes / 1e9:.1f}"
            f" | {size.reducer_bytes / 1e6:.0f} | {size.core_hours:,.2f}"
            f" | {listed * hours / source.hours / 1e9:.2f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
