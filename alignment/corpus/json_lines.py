"""JSON Lines corpora: `{"id", "audio", "text", "speaker", "start", "end", "channel"}` a line."""

import json
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from alignment.corpus.entries import (
    Entry,
    Line,
    ReadOptions,
    filled_lines,
    index_lines,
    locate,
    parse_channel,
    parse_segment,
)
from alignment.corpus.utterance import Utterance

_FORM = 'Write one object a line, such as {"id": "a", "audio": "a.wav", "text": "hello"}'
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def read_json_lines(path: Path, options: ReadOptions, needs_audio: bool) -> list[Entry]:
    folders = [path.parent, Path.cwd()]
    entries = [_parse_entry(line, folders, needs_audio) for line in filled_lines(path, options)]
    index_lines((entry.utterance.id, entry.transcript) for entry in entries)
    return entries


def _parse_entry(line: Line, folders: list[Path], needs_audio: bool) -> Entry:
    try:
        fields = json.loads(line.text)
    except (ValueError, RecursionError) as error:
        raise line.error(f"The line is not JSON ({getattr(error, 'msg', error)})", _FORM) from None
    if not isinstance(fields, dict):
        raise line.error("The line is not a JSON object", _FORM)
    name, audio, text, speaker = (
        _string(fields, key, line) for key in ("id", "audio", "text", "speaker")
    )
    if not audio and (needs_audio or not name):
        raise line.error('The line has no "audio"', _FORM)
    name = name or audio.removesuffix(PurePosixPath(audio).suffix)
    start, end = parse_segment(fields.get("start") or 0, fields.get("end"), line)
    channel = parse_channel(fields.get("channel"), line)
    utterance = Utterance(name, locate(audio, folders), speaker or name, None, start, end, channel)
    if "samples" in fields and "rate" in fields:
        samples, rate = fields["samples"], fields["rate"]
        if not all(type(number) is int and 0 < number < 1 << 40 for number in (samples, rate)):
            raise line.error('"samples" or "rate" is not a count', "Give whole numbers above 0")
        utterance = replace(utterance, samples=samples, rate=rate)
    return Entry(utterance, line._replace(text=text))


def _string(fields: dict[str, object], key: str, line: Line) -> str:
    """A field's text, or "" without one. Ids and speakers are often numbers."""
    value = fields.get(key)
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise line.error(f'"{key}" is not a string', _FORM)
    if _NOT_TEXT.search(str(value)):
        raise line.error(f'"{key}" has an escape that is not a character', "Remove the escape")
    return str(value).strip()
