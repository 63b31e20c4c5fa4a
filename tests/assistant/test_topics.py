import csv
import json
import random

import numpy as np
import pytest
from bam_cli.main import main
from scipy.sparse import csr_array
from scipy.special import digamma
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics import adjusted_rand_score

from assistant.tables import write_table
from assistant.topics import MAX_TOPICS, TopicOptions, profile_users, read_said
from assistant.transfer.lda import lda
from bam.errors import InputError

INTERESTS = {
    "cook": ["recipe", "oven", "pasta", "sauce", "bake", "onion"],
    "fan": ["goal", "match", "league", "score", "team", "coach"],
    "driver": ["route", "traffic", "fuel", "parking", "road", "exit"],
}


def said():
    """Synthetic users: 8 cooks, 6 fans and 4 drivers."""
    rng = random.Random(0)
    return [
        (f"{kind}{number}", "Computer, the " + " ".join(rng.sample(words, 3)))
        for (kind, words), users in zip(INTERESTS.items(), (8, 6, 4), strict=True)
        for number in range(users)
        for _ in range(10)
    ]


def test_users_are_grouped_and_the_groups_named_by_their_words():
    profiles = profile_users([*said(), ("shy", "the"), ("", "goal"), ("fan0", "secret " * 9)])
    kinds = [user.rstrip("0123456789") for user in profiles.users]
    assert profiles.groups.tolist() == [list(INTERESTS).index(kind) for kind in kinds]
    for name, words in zip(profiles.group_names, INTERESTS.values(), strict=True):
        assert len({*name.split()} & {*words}) == 5
    assert profiles.shares.sum(axis=1) == pytest.approx(1)
    assert profiles.silent == ["shy"]


def test_lda_fits_as_well_as_scikit_learn_and_agrees_on_the_mixes():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([0.25] * 4, 150) @ rng.dirichlet([0.1] * 200, 4)
    counts = csr_array(rng.multinomial(80, truth).astype(float))
    peer = LatentDirichletAllocation(4, max_iter=30, random_state=0).fit(counts)
    theirs, (mixes, topics) = peer.perplexity(counts), lda(counts, 4, rng)
    peer.components_ = topics
    peer.exp_dirichlet_component_ = np.exp(digamma(topics) - digamma(topics.sum(1, keepdims=True)))
    assert peer.perplexity(counts) < 1.01 * theirs
    assert abs(mixes - peer.transform(counts, normalize=False)).mean() < 0.5  # of 80 words


def test_the_most_topics_leave_every_share_finite():
    profiles = profile_users(said(), TopicOptions(topics=MAX_TOPICS, groups=3))
    assert profiles.shares.sum(axis=1) == pytest.approx(1)


def test_a_log_and_a_table_give_the_same_file(tmp_path, capsys):
    rows = [*said(), ("=HYPERLINK(1)", "goal match team")]
    write_table(tmp_path / "said.csv", ("user", "text"), rows)
    lines = [json.dumps({"speaker": user, "text": text}) for user, text in rows[::-1]]
    (tmp_path / "said.jsonl").write_text("\n".join([*lines, '{"speaker": null}', ""]))
    outputs = []
    for name in "said.csv", "said.jsonl":
        options = ["-o", str(tmp_path / "out.csv"), "--groups", "3"]
        assert main(["topics", str(tmp_path / name), *options]) == 0
        outputs.append((tmp_path / "out.csv").read_text())
    assert outputs[0] == outputs[1]
    header, first, *others = csv.reader(outputs[0].splitlines())
    assert (len(header), len(others), first[:2]) == (13, 18, ["'=HYPERLINK(1)", "2"])
    assert first[2] in capsys.readouterr().out


def test_a_kaldi_corpus_gives_its_speakers(tmp_path):
    for name, line in ("wav.scp", "u a.wav"), ("text", "u hello"), ("utt2spk", "u ann"):
        (tmp_path / name).write_text(line)
    assert list(read_said(tmp_path)) == [("ann", "hello")]


def test_two_like_users_are_one_group():
    profiles = profile_users([("a", "jazz jazz blues"), ("b", "jazz jazz blues")])
    assert (profiles.groups.tolist(), profiles.group_names) == ([0, 0], ["jazz blues"])


@pytest.mark.parametrize("line", ["[1]", "{", '{"text": 5}', '{"speaker": "\\ud800"}'])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "a.jsonl").write_text("{}\n" + line)
    with pytest.raises(InputError, match=r"a\.jsonl:2:"):
        list(read_said(tmp_path / "a.jsonl"))


def test_too_little_text_is_explained():
    with pytest.raises(InputError, match="word in common"):
        profile_users([("a", "jazz"), ("b", "news")])
    with pytest.raises(InputError, match="at most 1 groups"):
        profile_users([("a", "jazz"), ("b", "jazz")], TopicOptions(groups=2))


@pytest.mark.parametrize("seed", range(4))
def test_groups_follow_the_domains_of_real_commands(data, seed):
    """The users are synthetic: each has 20 commands of one domain and 10 of any."""
    lines = (data / "commands/slurp.jsonl").read_text().splitlines()
    commands, rng = [json.loads(line) for line in lines], random.Random(seed)
    rows, domains = [], ["calendar", "email", "iot", "play", "transport", "weather"]
    for domain in domains:
        own = [command for command in commands if command["domain"] == domain]
        for number in range(15):
            spoken = rng.sample(own, 20) + rng.sample(commands, 10)
            rows += [(f"{domain} {number}", command["text"]) for command in spoken]
    profiles = profile_users(rows, TopicOptions(seed=seed))
    assert adjusted_rand_score([user.split()[0] for user in profiles.users], profiles.groups) > 0.9
    assert {"email", "lights", "play", "train", "weather"} <= {
        *" ".join(profiles.group_names).split()
    }
