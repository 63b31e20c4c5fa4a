import pytest

from alignment.corpus.utterance import Corpus, Utterance
from bam.errors import InputError, Skip
from bam.nbest import Hypothesis, NBest
from serving.evaluation import evaluate


def corpus(**texts):
    utterances = [Utterance(name, "unread.wav", "s", text) for name, text in texts.items()]
    return Corpus.of([*utterances, Skip("broken", "no audio")])


def nbest(name, *texts):
    return NBest(name, tuple(Hypothesis(text, 0, 0) for text in texts))


def test_rates_ignore_case_and_punctuation_and_count_missing_lists():
    references = corpus(a="Don’t go there, Zoë!", b="one two three", c="yes", d="no no", e=None)
    lists = [
        nbest("b", "won two three four", "one too three"),
        nbest("a", "DON'T GO THERE ZOE\u0308"),
        nbest("c"),
        nbest("e", "unscored"),
        nbest("broken", "unscored"),
    ]
    fields = evaluate(references, lists).to_json()
    assert 0 <= fields.pop("wer_low") < 50 < fields.pop("wer_high") <= 100
    assert fields == {
        "wer": 50,
        "oracle_wer": 40,
        "words": 10,
        "substitutions": 1,
        "deletions": 3,
        "insertions": 1,
        "utterances": 4,
        "missing": 1,
    }


def test_a_difference_is_surer_than_either_rate():
    references = corpus(**{str(n): "a b c d" for n in range(60)})
    texts = {str(n): "a b c d"[: 2 * (n % 4)] for n in range(60)}
    before = evaluate(references, [nbest(name, text) for name, text in texts.items()])
    after = evaluate(references, [nbest(name, text + "d") for name, text in texts.items()])
    fields = after.to_json(before)
    assert fields["wer_high"] - fields["wer_low"] > 10
    assert fields["difference_low"] == fields["difference"] == fields["difference_high"] == -25


def test_lists_of_another_corpus_are_refused():
    with pytest.raises(InputError, match="list for 'z'"):
        evaluate(corpus(a="yes"), [nbest("z", "yes")])


def test_a_corpus_without_transcripts_is_refused():
    with pytest.raises(InputError, match="no transcripts"):
        evaluate(corpus(a=None), [nbest("a", "yes")])
