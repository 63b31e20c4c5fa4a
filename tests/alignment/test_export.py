import json
from dataclasses import replace

import numpy as np
import pytest
from praatio import textgrid

from alignment.export import Interval, Timing, write_timings

TIMING = Timing(
    "día 1",
    1.2345,
    np.float32(-3.5),
    (Interval('sa"y', 7, 57, -1.25), Interval("é", np.int32(100), 124, -2)),
    (Interval("s", 7, 29, -1), Interval("@\\", 29, 57, -1.5), Interval("e", 100, 124, -2)),
)


def test_json_lines_hold_seconds_and_scores(tmp_path):
    assert write_timings([TIMING, Timing("empty", 1, 0, (), ())], tmp_path, "jsonl") == 2
    first, second = map(json.loads, (tmp_path / "alignments.jsonl").read_bytes().splitlines())
    assert (first["id"], first["seconds"], first["score"]) == ("día 1", 1.2345, -3.5)
    assert first["words"][0] == {"label": 'sa"y', "start": 0.07, "end": 0.57, "score": -1.25}
    assert [phone["label"] for phone in first["phones"]] == ["s", "@\\", "e"]
    assert second["words"] == second["phones"] == []


def test_ctm_lines_have_six_fields(tmp_path):
    assert write_timings([TIMING], tmp_path, "ctm") == 1
    assert (tmp_path / "words.ctm").read_text("utf-8").splitlines() == [
        'día%201 1 0.07 0.50 sa"y -1.250',
        "día%201 1 1.00 0.24 é -2.000",
    ]
    assert len((tmp_path / "phones.ctm").read_text("utf-8").split()) == 3 * 6


@pytest.mark.parametrize("seconds", [1.2345, 1.24, 2.0000625])
def test_textgrid_tiers_span_the_recording_exactly(tmp_path, seconds):
    write_timings([replace(TIMING, id="a", seconds=seconds)], tmp_path, "textgrid")
    grid = textgrid.openTextgrid(tmp_path / "a.TextGrid", True, reportingMode="error")
    assert grid.maxTimestamp == seconds
    for tier in grid.tiers:
        starts, ends, _ = zip(*tier.entries, strict=True)
        assert (*starts, seconds) == (0, *ends)
    assert tuple(grid.getTier("words").entries[1]) == (0.07, 0.57, 'sa"y')
    assert tuple(grid.getTier("phone scores").entries[2]) == (0.29, 0.57, "-1.500")


def test_every_id_gets_its_own_file_inside_the_folder(tmp_path):
    ids = ["../x", str(tmp_path / "x"), "..", "a/b", "a\\b", "a_b", "A_B", "é" * 300, "é" * 301]
    timings = [replace(TIMING, id=name) for name in ids]
    assert write_timings(timings, tmp_path / "out", "textgrid") == len(ids)
    files = list(tmp_path.rglob("*.TextGrid"))
    assert {file.parent for file in files} == {tmp_path / "out"}
    assert len({file.name.lower() for file in files}) == len(ids)


@pytest.mark.parametrize("format", ["jsonl", "ctm"])
def test_an_interrupted_run_leaves_the_earlier_files(tmp_path, format):
    def interrupted():
        yield replace(TIMING, id="other")
        raise KeyboardInterrupt

    write_timings([TIMING], tmp_path, format)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        write_timings(interrupted(), tmp_path, format)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
