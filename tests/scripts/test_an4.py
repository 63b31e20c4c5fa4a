"""The whole job on real speech."""

import json

from bam_cli.main import main


def test_an4_is_recognised_and_rescoring_does_no_harm(data, tmp_path):
    etc = data / "an4/etc"
    corpora = "--train", etc / "an4_train.fileids", "--test", etc / "an4_test.fileids"
    language = "--lexicon", etc / "an4.dic", "--lm", etc / "an4.lm"
    assert main([*map(str, ("run", "--recipe", "lda", *corpora, *language, "-o", tmp_path))]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["oracle_wer"] < results["first_pass_wer"] <= 11.5
    assert results["rescored_wer"] <= results["first_pass_wer"] + 0.5
