import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from bam.errors import InputError
from bam.estimation import EstimationOptions
from bam.model import model_info
from mr import job
from mr.options import TrainingOptions
from mr.pool import process_map
from mr.spec import JobSpec
from mr.training import train
from serving.embedded import EmbeddedStore


class KilledError(Exception):
    pass


def kill_at(when):
    def progress(stage, done, total):
        if (stage, done) == when:
            raise KilledError

    return progress


@pytest.mark.parametrize(
    ("runner", "chunks", "reducers"),
    [("embedded", 7, 50), ("inline", 3, 2)],
)
def test_the_model_depends_on_no_runner_chunking_or_sharding(
    saved, options, tmp_path, runner, chunks, reducers
):
    first = train(saved(1), tmp_path / "a", replace(options, reducers=1), jobs=1)
    options = replace(options, reducers=reducers)
    second = train(saved(chunks), tmp_path / "b", options, runner=runner, jobs=1)
    assert second.digest == first.digest == model_info(tmp_path / "b")["digest"]
    for name in ("utterances", "frames", "states", "gaussians"):
        assert second.counters[name] == first.counters[name] > 0


def test_info_agrees_with_the_counters_and_the_store(saved, options, tmp_path):
    report = train(saved(2), tmp_path / "model", options, jobs=1)
    info = json.loads(json.dumps(model_info(tmp_path / "model")))
    store = EmbeddedStore(tmp_path / "model")
    found = store.lookup(store.keys())
    assert info["states"] == report.counters["states"] == len(found.counts)
    assert info["gaussians"] == report.counters["gaussians"] == found.sizes.sum()
    assert info["states_by_order"][0] == 18
    assert store.first_pass() == b"a first pass"


def test_retraining_replaces_only_the_models_own_files(saved, options, tmp_path):
    model = tmp_path / "model"
    old = train(saved(2), model, options, jobs=1)
    (model / "shard-notes.h5").write_text("mine")
    new = train(saved(2), model, replace(options, order=1), jobs=1)
    manifest = EmbeddedStore(model).manifest
    assert old.digest != new.digest == manifest.digest
    own = {"bam-model.json", manifest.first_pass_file, *(shard.name for shard in manifest.shards)}
    assert {path.name for path in model.iterdir()} == own | {"shard-notes.h5"}


@pytest.mark.parametrize(("when", "finished"), [(("map", 2), 2), (("reduce", 1), 5)])
def test_a_killed_job_is_no_model_and_resumes(saved, options, tmp_path, when, finished):
    source, model = saved(4), tmp_path / "model"
    with pytest.raises(KilledError):
        train(source, model, options, jobs=1, progress=kill_at(when))
    with pytest.raises(InputError, match="no finished model"):
        EmbeddedStore(model)
    report = train(source, model, options, jobs=1)
    assert report.counters["resumed_tasks"] == finished
    assert report.digest == train(source, tmp_path / "whole", options, jobs=1).digest


def test_a_killed_job_leaves_the_old_model_and_serves_no_other_job(saved, options, tmp_path):
    source, model = saved(2), tmp_path / "model"
    old = train(source, model, options, jobs=1)
    with pytest.raises(KilledError):
        train(source, model, replace(options, order=3), jobs=1, progress=kill_at(("reduce", 1)))
    assert EmbeddedStore(model).manifest.digest == old.digest
    again = train(source, model, options, jobs=1)
    assert again.digest == old.digest
    assert "resumed_tasks" not in again.counters


def test_states_rarer_than_n_min_still_get_a_mixture_at_order_0(saved, tmp_path):
    options = TrainingOptions(estimation=EstimationOptions(min_frames=50_000))
    train(saved(1), tmp_path / "model", options, jobs=1)
    assert model_info(tmp_path / "model")["states_by_order"] == [18, 0]


@pytest.mark.parametrize(
    "wrong",
    [{"order": 0}, {"order": 6}, {"reducers": 0}, {"min_confidence": 2}, {"chunk_minutes": 0}],
)
def test_options_out_of_range_are_refused(wrong):
    with pytest.raises(InputError):
        TrainingOptions(**wrong)


def test_a_killed_worker_gets_a_message():
    with pytest.raises(InputError, match="killed"), process_map(2) as run_all:
        list(run_all(os._exit, [1]))


def test_workers_do_not_outlive_a_killed_driver():
    code = "import os, time; from mr.pool import process_map\n"
    code += "with process_map(2) as run_all:\n"
    code += "    next(run_all(time.sleep, [0, 200])), os.kill(os.getpid(), 9)"
    # The pipes stay open for as long as any worker lives.
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=90).returncode
        == -9
    )


def test_a_node_that_lacks_the_output_folder_fails_before_it_maps(options, tmp_path):
    settings = tmp_path / "settings.json"
    settings.write_text(JobSpec.create(options, str(tmp_path / "driver"), 4, 1, [1] * 9).to_json())
    task = job.TrainingJob(["--mapper", "--settings", str(settings)]).sandbox(stdin=[b"chunk\n"])
    with pytest.raises(InputError, match="all nodes share"):
        task.execute()


def test_a_silent_task_tells_hadoop_that_it_is_alive(monkeypatch):
    class Slow(job.ChunkJob):
        def mapper(self, _, line):
            time.sleep(0.2)
            return ()

    monkeypatch.setattr(job, "HEARTBEAT_SECONDS", 0.01)
    task = Slow(["--mapper"]).sandbox(stdin=[b"chunk\n"])
    task.execute()
    assert b"reporter:status:" in task.stderr.getvalue()
