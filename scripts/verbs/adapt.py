from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from alignment.adaptation.profile import Method
from alignment.corpus.reading import ReadOptions, check_losses, group_skips, read_corpus
from alignment.corpus.utterance import Corpus
from alignment.first_pass import FirstPass
from alignment.language.models import read_language_model
from assistant.adapting import Outcome, adapt_users, join_corpora
from assistant.request_log import is_empty_log, logged_recognitions
from assistant.user_store import UserStore
from bam.errors import InputError
from serving.formats import read_lists
from serving.rescorer import Rescorer

from ..arguments import FLAT, SWITCH, Jobs, Json
from ..terminal import print_json, print_table, progress_bars, say


def adapt(
    corpora: list[Path],
    /,
    *,
    first_pass: str | None = None,
    model: str | None = None,
    users: Annotated[str, Parameter(name=["--users", "--output", "-o"])] = "users",
    nbest: Path | None = None,
    lm: Path | None = None,
    unsupervised: Annotated[bool, SWITCH] = False,
    method: Method | None = None,
    json: Json = False,
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Learn each speaker's voice, and publish the profiles that win on held-out speech.

    Args:
        corpora: Any corpora, or the logs of `bam assistant`. A speaker is a user.
        first_pass: A file that `bam first-pass` wrote.
        model: A BAM, for the first pass that it holds.
        users: The store to publish in: a folder, or s3://BUCKET/PREFIX.
        nbest: Recognitions of the utterances that have no transcript. A log brings its own.
        lm: A language model, to recognise those that have neither.
        unsupervised: Ignore the transcripts.
        method: By default the most elaborate that the held-out speech bears out.
    """
    if bool(first_pass) == bool(model):
        raise InputError("The first pass is not clear", "Give either --first-pass or --model")
    first = FirstPass.load(first_pass) if first_pass else Rescorer(model or "").first_pass
    corpora = [path for path in corpora if not is_empty_log(path)] or corpora
    corpus = join_corpora([read_corpus(path, reading, transcribed=False) for path in corpora])
    total = len(corpus.utterances) + len(corpus.skipped)
    check_losses(corpus.skipped, total)
    if unsupervised:
        corpus = Corpus(tuple(replace(u, text=None) for u in corpus.utterances), corpus.skipped)
    given = read_lists(nbest, reading.encoding) if nbest else ()
    lists = chain(*map(logged_recognitions, corpora), given)
    grammar = read_language_model(lm) if lm else None
    with progress_bars() as progress:
        store = UserStore(users)
        outcomes = list(adapt_users(first, corpus, store, lists, grammar, method, jobs, progress))
    if json:
        print_json(list(map(asdict, outcomes)))
    else:
        header = "User", "Utterances", "With text", "Seconds", "Method", "Gain", "Published"
        print_table("Held-out gain in log-likelihood a frame", header, map(_row, outcomes))
    for alike in group_skips(chain(corpus.skipped, *(one.skipped for one in outcomes))):
        say(f"Skipped {len(alike):,} of {total:,}, such as {alike[0].id}: {alike[0].reason}")
    if untested := sum(one.gain is None for one in outcomes):
        say(f"{untested:,} had too little new speech to test a profile on.")
    say(f"Published {sum(one.published for one in outcomes):,} of {len(outcomes):,} in {users}")


def _row(one: Outcome) -> list[str]:
    gain, published = "-" if one.gain is None else f"{one.gain:+.2f}", ["no", "yes"][one.published]
    counts = str(one.utterances), str(one.transcribed), f"{one.seconds:.0f}"
    return [one.user, *counts, one.method or "-", gain, published]
