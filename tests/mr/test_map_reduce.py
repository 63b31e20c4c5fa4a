"""The mapper, the sort and the reducer, against a dictionary of lists."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from bam.mphone import PACKED, MPhone
from bam.phones import NOISE, SILENCE, STATES, Position
from mr import shuffle, spec
from mr.mapper import map_speech
from mr.partition import deal, labels_of, partitions_of
from mr.records import Record
from mr.reducer import gather_frames
from mr.sampling import FrameCache, frame_ranks
from mr.spec import JobSpec


def make_job(options, expected=700.0, reducers=3):
    return JobSpec.create(options, "unused", 4, reducers, [expected] * 18)


def naive_chain(path, place, step, options):
    phones, state = path.phones.tolist(), STATES * int(path.phones[place]) + step
    left, right = phones[:place][::-1][: options.order], phones[place + 1 :][: options.order]
    left, right = (side[: [*side, NOISE].index(NOISE)] for side in (left, right))
    position = Position(path.positions[place]) if options.word_positions else None
    while (left or right) and phones[place] not in (SILENCE, NOISE):
        yield MPhone(state, tuple(left[::-1]), tuple(right), position)
        longest = max(len(left), len(right))
        left, right = left[: longest - 1], right[: longest - 1]
    yield MPhone(state)


def naive_samples(speech, job):
    lists = defaultdict(list)
    for name, frames, paths in speech:
        ranks = frame_ranks([name], [len(frames)]).tolist()
        for path in paths:
            time = path.start
            for (place, step), duration in np.ndenumerate(path.durations):
                for mphone in naive_chain(path, place, step, job.options):
                    lists[mphone] += [
                        (ranks[t], frames[t].tolist()) for t in range(time, time + duration)
                    ]
                time += duration
    samples, limits = {}, job.options.estimation
    for mphone, ranked in lists.items():
        sample = sorted(ranked)[: limits.max_frames]
        if mphone.order == 0:
            sample = [one for one in sample if one[0] <= job.bare_limits[mphone.state]] or sample[
                :1
            ]
        if mphone.order == 0 or len(ranked) >= limits.min_frames:
            samples[mphone] = len(ranked), [frame for _, frame in sample]
    return samples


def samples_of(records, job):
    found = [
        (MPhone.from_key(np.frombuffer(key, PACKED)), (count, frames.tolist()))
        for key, count, frames in gather_frames(records, job)
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


@pytest.mark.parametrize(
    ("order", "positions", "expected"),
    [(1, True, 0), (2, False, 700), (3, True, 1e9), (5, True, 700)],
)
def test_spilled_runs_give_each_mphone_the_frames_of_a_dictionary_of_lists(
    random_speech, options, order, positions, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(shuffle, "BATCH_FRAMES", 150)
    monkeypatch.setattr(spec, "BUCKET_FRAMES", 1000 + expected)
    job = make_job(replace(options, order=order, word_positions=positions), expected)
    runs = [tmp_path / str(number) for number in range(4)]
    for number, run in enumerate(runs):
        shuffle.write_run(run, map_speech(random_speech[number::4], job), job)
    batches = (batch for reducer in range(3) for batch in shuffle.merge_runs(runs, reducer, job))
    records = chain.from_iterable(batches)
    assert samples_of(records, job) == naive_samples(random_speech, job)


def test_sorted_lines_give_each_mphone_the_frames_of_a_dictionary_of_lists(random_speech, options):
    job = make_job(replace(options, order=3))
    lines = []
    for number in range(3):
        records = map_speech(random_speech[number::3], job)
        lines += zip(
            labels_of(job.partitions(records.keys)), map(Record.encode, records), strict=True
        )
    random.Random(0).shuffle(lines)
    lines.sort(key=lambda line: (line[0], line[1].split(b"\t")[0]))  # as Hadoop: ties in any order
    records = (Record.decode(line, job.dim) for _, line in lines)
    assert samples_of(records, job) == naive_samples(random_speech, job)


def test_a_frame_travels_once_apart_from_the_order_0_sample(random_speech, options):
    records = list(map_speech(random_speech, make_job(replace(options, order=3))))
    orders = [MPhone.from_key(np.frombuffer(record.key, PACKED)).order for record in records]
    ranks = np.concatenate([r.ranks for r, order in zip(records, orders, strict=True) if order])
    assert len(set(ranks)) == len(ranks) > 10_000
    assert {order for r, order in zip(records, orders, strict=True) if not r.total} == {1, 2}


def test_any_record_survives_as_a_line_with_one_tab():
    rng = np.random.default_rng(0)
    awkward = np.frombuffer(b"\\\t\n\rbtnr ~\0\xff", np.uint8)
    for size in rng.integers(0, 5, 300):
        key = MPhone(int(rng.integers(1000)), (255,), (2560, 0)[: rng.integers(3)]).key
        ranks = rng.choice(awkward, 8 * size).view(np.uint64)
        frames = rng.choice(awkward, (size, 12)).view(np.float32)
        record = Record(key.astype(PACKED).tobytes(), 3 * int(size), ranks, frames)
        line = record.encode()
        assert (line.count(b"\t"), line.count(b"\n"), line.count(b"\r")) == (1, 0, 0)
        again = Record.decode(line, 3)
        assert again[:2] == record[:2]
        assert [part.tobytes() for part in again[2:]] == [ranks.tobytes(), frames.tobytes()]


def test_a_cache_keeps_the_smallest_ranks_and_the_true_count():
    ranks = np.random.default_rng(0).permutation(1000).astype(np.uint64)
    cache = FrameCache(10)
    for some in ranks.reshape(-1, 8):
        cache.add(8, some, some[:, None].astype(np.float32))
    assert cache.count == 1000
    assert cache.sample()[1].ravel().tolist() == list(range(10))


def test_reducers_get_even_loads_and_the_one_with_silence_gets_nothing_else():
    rng = np.random.default_rng(0)
    bare = np.append(3000, rng.uniform(10, 1000, 119))
    keys = [MPhone(state).key for state in range(120)]
    keys += [MPhone(a, (b,), (c,)).key for a, b, c in rng.integers(0, 120, (9000, 3)).tolist()]
    reducers = partitions_of(np.array(keys), deal(bare.tolist(), 90_000, 64), 64) % 64
    loads = np.bincount(reducers, np.append(bare, [10] * 9000))
    assert loads.max() == loads[reducers[0]] == 3000
    assert loads.min() > 0.8 * loads.mean()
