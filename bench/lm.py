"""Text to an ARPA trigram beside IRSTLM (Debian's `irstlm`), on the novels in BAM_DATA."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from alignment.language.arpa import read_arpa
from alignment.language.sentences import SentenceReader

HELD_OUT = 100  # one sentence in so many
# Both sides estimate modified Kneser-Ney, and neither prunes.
TOOLS = {
    "bam": [sys.executable, "-m", "bam_cli", "lm", "plain.txt", "-o", "lm.arpa"],
    "IRSTLM": ["irstlm", "tlm", "-tr=marked.txt", "-n=3", "-lm=ikn", "-ps=no", "-o=lm.arpa"],
}


def cpu_seconds(command, folder):
    before = os.times()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def main():
    train = list(SentenceReader().read([Path(os.environ["BAM_DATA"], "librispeech/novels.txt.gz")]))
    held_out = train[::HELD_OUT]
    del train[::HELD_OUT]
    # Toolkits price unknown words differently, so sentences with one are left out.
    vocabulary = {word for words in train for word in words}
    held_out = list(filter(vocabulary.issuperset, held_out))
    predicted = sum(len(words) + 1 for words in held_out)

    print("| Tool | CPU, s | N-grams | Perplexity |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, form in ("plain.txt", "{}\n"), ("marked.txt", "<s> {} </s>\n"):
            text = "".join(form.format(" ".join(words)) for words in train)
            Path(folder, name).write_text(text, encoding="utf-8")
        for name, command in TOOLS.items():
            seconds = cpu_seconds(command, folder)
            model = read_arpa(Path(folder, "lm.arpa"))
            perplexity = np.exp(-sum(map(model.score, held_out)) / predicted)
            print(f"| {name} | {seconds:.1f} | {len(model.keys) - 1:,} | {perplexity:.1f} |")


if __name__ == "__main__":
    main()
