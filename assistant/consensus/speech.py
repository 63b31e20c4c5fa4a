"""Joining merged transcripts with their audio, as a corpus to train on."""

import json
from dataclasses import replace
from pathlib import Path

from alignment.corpus.utterance import Corpus, Utterance
from assistant.consensus.answers import Consensus
from bam.errors import InputError, Skip
from bam.text_output import atomic_text

_FIELDS = "id", "audio", "text", "speaker", "start", "end", "channel"


def utterances_of(
    consensus: Consensus, corpus: Corpus, least: float = 0.0
) -> tuple[list[Utterance], list[Skip]]:
    """The utterance that each task names, with the merged text, and the tasks that give none.

    Tasks whose confidence is below `least` are in neither list.
    """
    answers = consensus.answers
    known: dict[str, Utterance | Skip] = {one.id: one for one in corpus.skipped}
    known |= {utterance.id: utterance for utterance in corpus.utterances}
    if known.keys().isdisjoint(answers.tasks):
        problem = f"No task, such as {answers.tasks[0]!r}, is an utterance of the corpus"
        remedy = f"Name each task by its utterance's id, such as {min(known)!r}"
        raise InputError(problem, remedy, answers.path)
    utterances, skips = [], []
    for name, text, confidence in zip(
        answers.tasks, consensus.values, consensus.confidences, strict=True
    ):
        found = known.get(name, Skip(name, "The corpus has no such utterance"))
        if isinstance(found, Skip):
            skips.append(found)
        elif not text:
            skips.append(Skip(name, "The workers agree on no word"))
        elif confidence >= least:
            utterances.append(replace(found, text=text))
    return utterances, skips


def write_corpus(utterances: list[Utterance], path: str | Path) -> None:
    """As JSON Lines, which `read_corpus` reads."""
    if piped := [utterance.id for utterance in utterances if utterance.command]:
        problem = f"The audio of {piped[0]!r} comes from a command, which JSON Lines cannot hold"
        raise InputError(problem, "Save the audio as files, or write CSV", path)
    with atomic_text(path) as file:
        for utterance in utterances:
            record = {k: v for k in _FIELDS if (v := getattr(utterance, k)) is not None}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
