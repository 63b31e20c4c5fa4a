from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated

from assistant.topics import ENGLISH_STOP_WORDS, TopicOptions, profile_users, read_said
from assistant.transfer.documents import count_words
from bam.textfile import read_lines

from ..arguments import FLAT, LocalOutput
from ..outputs import check_output
from ..terminal import print_table, say


def topics(
    logs: list[Path],
    /,
    *,
    output: LocalOutput,
    stop_words: Path | None = None,
    options: Annotated[TopicOptions, FLAT] = TopicOptions(),
    encoding: str = "utf-8",
) -> None:
    """Write each user's group and topic profile as CSV, and name the groups by their words.

    Args:
        logs: CSV of user,text, JSON Lines with "speaker" and "text", or corpora.
        stop_words: A file of words to ignore, in place of the English ones.
        encoding: Of the files that are read.
    """
    check_output(output, *logs, stop_words)
    ignored = ENGLISH_STOP_WORDS
    if stop_words:
        ignored = {
            word for _, line in read_lines(stop_words, encoding) for word in count_words(line)
        }
    said = chain.from_iterable(read_said(path, encoding) for path in logs)
    profiles = profile_users(said, options, ignored)
    profiles.write(output)
    sizes = Counter(profiles.groups.tolist())
    rows = [(name, str(i + 1), f"{sizes[i]:,}") for i, name in enumerate(profiles.group_names)]
    print_table("Groups of users", ("Words", "Group", "Users"), rows)
    silent = f"; {len(profiles.silent):,} more said too little" if profiles.silent else ""
    say(f"Wrote {output}: the profiles of {len(profiles.users):,} users{silent}")
