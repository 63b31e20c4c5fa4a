import csv
import json
import random

import pytest
from bam_cli.main import main
from sklearn.metrics import adjusted_rand_score

from assistant.tables import write_table
from assistant.topics import TopicOptions, profile_users, read_said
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


def test_groups_follow_the_domains_of_real_commands(data):
    """The users are synthetic: each has 20 commands of one domain and 10 of any."""
    lines = (data / "commands/slurp.jsonl").read_text().splitlines()
    commands, rng = [json.loads(line) for line in lines], random.Random(0)
    rows, domains = [], ["calendar", "email", "iot", "play", "transport", "weather"]
    for domain in domains:
        own = [command for command in commands if command["domain"] == domain]
        for number in range(15):
            spoken = rng.sample(own, 20) + rng.sample(commands, 10)
            rows += [(f"{domain} {number}", command["text"]) for command in spoken]
    profiles = profile_users(rows)
    assert adjusted_rand_score([user.split()[0] for user in profiles.users], profiles.groups) > 0.9
    assert {"email", "lights", "play", "train", "weather"} <= {
        *" ".join(profiles.group_names).split()
    }
