"""Kaldi data directories: `wav.scp`, and optionally `text`, `utt2spk` and `segments`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from alignment.corpus.entries import (
    Entry,
    Line,
    ReadOptions,
    locate,
    parse_channel,
    parse_segment,
    read_table,
    without_audio,
)
from alignment.corpus.utterance import Utterance
from bam.errors import Skip


def read_kaldi(folder: Path, options: ReadOptions, needs_audio: bool) -> Iterator[Entry | Skip]:
    texts, speakers = (
        read_table(folder / name, options) if (folder / name).exists() else {}
        for name in ("text", "utt2spk")
    )
    recordings = _read_recordings(folder, options, needs_audio)
    utterances: dict[str, Utterance | Skip] = dict(recordings)
    if (folder / "segments").exists():
        segments = read_table(folder / "segments", options)
        utterances = {name: _segment(name, line, recordings) for name, line in segments.items()}
    no_text = Line("", folder / "text")
    for name, utterance in utterances.items():
        if isinstance(utterance, Skip):
            yield utterance
            continue
        if name in speakers and speakers[name].text:
            utterance = replace(utterance, speaker=speakers[name].text)
        yield Entry(utterance, texts.get(name, no_text))
    yield from (without_audio(name, line) for name, line in texts.items() if name not in utterances)


def _read_recordings(folder: Path, options: ReadOptions, needs_audio: bool) -> dict[str, Utterance]:
    # Kaldi's paths start from the working directory, as a rule two levels above the data.
    bases = [Path.cwd(), folder, *folder.parents[:2]]
    recordings = {}
    for name, line in read_table(folder / "wav.scp", options).items():
        if not line.text:
            raise line.error(f"{name[:80]!r} has no audio", "Write an id, a space and a path")
        if not line.text.endswith("|"):
            recordings[name] = Utterance(name, locate(line.text.strip('"'), bases), name)
        elif options.allow_commands or not needs_audio:
            command = line.text[:-1].rstrip()
            recordings[name] = Utterance(name, command, name, command=options.allow_commands)
        else:
            raise line.error(
                "The audio comes from a shell command",
                "If you trust this corpus, pass --allow-commands to run it",
            )
    return recordings


def _segment(name: str, line: Line, recordings: dict[str, Utterance]) -> Utterance | Skip:
    fields = line.text.split()
    if len(fields) not in (3, 4):
        problem = f"The segment has {len(fields) + 1} fields"
        raise line.error(problem, "Write: utterance recording start end [channel]")
    start, end = parse_segment(fields[1], fields[2], line)
    channel = parse_channel(fields[3], line) if fields[3:] else None
    if fields[0] not in recordings:
        return line.skip(name, "The segment's recording is unknown", f"Add {fields[0]} to wav.scp")
    return replace(
        recordings[fields[0]], id=name, speaker=name, start=start, end=end, channel=channel
    )
