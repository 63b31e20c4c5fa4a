"""The service and its client, over real sockets on loopback, with synthetic speech."""

import io
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import soundfile
import soxr
from bam_cli.main import main
from bam_cli.synthetic_language import draw_sentence
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from alignment.corpus.reading import read_corpus
from alignment.language.arpa import read_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from assistant import adapting
from assistant.client import Client
from assistant.recogniser import Recogniser
from assistant.request_log import RECOGNITIONS, RequestLog, logged_recognitions
from assistant.service.access import Tokens, bearer
from assistant.service.cloud import Cloud
from assistant.service.options import Limits, Refusal
from assistant.service.server import reserve, serve
from assistant.service.shared_classes import SharedClasses
from assistant.service.site import Site
from assistant.users import Users
from bam.errors import InputError
from bam.nbest import read_nbest
from mr.options import TrainingOptions
from mr.training import train_model
from serving.rescorer import Rescorer

RNG = random.Random(0)
NAMES = sorted({draw_sentence(RNG, "NAME")[0] for _ in range(500)})
CONTACTS = [name.title() for name in NAMES]
SECRET, ANNA = "the-operators-secret", "/v1/users/anna"


@pytest.fixture(scope="module")
def lm():
    text = (["_NAME" if w in NAMES else w for w in draw_sentence(RNG)] for _ in range(3000))
    return estimate(text, KneserNeyOptions())


@pytest.fixture(scope="module")
def recogniser(first_pass, lm):
    return Recogniser(first_pass, lm)


@pytest.fixture(scope="module")
def call(speech, first_pass):
    """A short recording with one name, which is recognised rightly."""
    flat = Recogniser(first_pass, read_arpa(speech.lm))
    for u in sorted(read_corpus(speech.extra).utterances, key=lambda u: u.samples):
        names, samples = set(u.text.split()) & set(NAMES), soundfile.read(u.audio, dtype="f4")[0]
        if len(names) == 1 and u.seconds > 1.5 and flat.recognise(samples).nbest.confidence > 0.97:
            data, name = Path(u.audio).read_bytes(), names.pop().title()
            text = u.text.replace(name.lower(), name)
            return SimpleNamespace(data=data, samples=samples, name=name, text=text)
    raise AssertionError


@pytest.fixture
def start(recogniser, first_pass, tmp_path):
    """Starts a site, and gives an HTTP client that knows it."""
    with ExitStack() as stack:

        def start(name="site", main=None, listener=None, recogniser=recogniser, **options):
            users = Users(first_pass, tmp_path / name, main=main and tmp_path / main)
            own, site = stack.enter_context(ExitStack()), Site(recogniser, users, **options)
            url = own.enter_context(serve(site, listener))
            http = stack.enter_context(httpx.Client(base_url=url, timeout=30))
            http.site, http.url, http.stop = site, url, own.close
            return http

        yield start


def recognise(http, data, user="anna", **query):
    reply = http.post(f"/v1/users/{user}/recognitions", content=data, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def set_contacts(http, entries=CONTACTS, user="anna"):
    reply = http.put(f"/v1/users/{user}/classes/name", json={"entries": entries})
    return reply.raise_for_status().json()


def encoded(samples, rate=16000, kind="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()


def figures(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@contextmanager
def stream(http, user="anna", **opening):
    with connect(f"{http.url.replace('http', 'ws')}/v1/users/{user}/stream", proxy=None) as link:
        link.send(json.dumps({"rate": 16000} | opening))
        yield link


def last_message(link):
    return next(m for m in map(json.loads, link) if "partial" not in m)


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_answer_is_rescored_and_fills_the_users_classes(
    start, call, speech, lm, first_pass, tmp_path
):
    options = TrainingOptions(order=1)
    train_model([read_corpus(speech.extra)], first_pass, tmp_path / "model", options, jobs=1)
    classifier = SimpleNamespace(predict=lambda texts: [text.upper() for text in texts])
    http = start(recogniser=Recogniser(Rescorer(tmp_path / "model"), lm), classifier=classifier)
    assert set_contacts(http, [*CONTACTS, "李明"]) == {"entries": 19, "unpronounced": ["李明"]}
    answer = recognise(http, call.data, nbest=3)
    assert answer["label"] == answer["text"].upper()
    assert answer["classes"] == [{"tag": "_NAME", "text": call.name, "source": "user"}]
    assert len(answer["hypotheses"]) <= 3 and answer["hypotheses"][0]["bam"] < 0
    (tmp_path / "answer.jsonl").write_text(json.dumps(answer))
    assert next(read_nbest(tmp_path / "answer.jsonl")).confidence == answer["confidence"] > 0.5
    assert recognise(http, call.data, "ben")["classes"] == []
    stereo = np.repeat(soxr.resample(call.samples, 16000, 44100)[:, None], 2, axis=1)
    assert recognise(http, encoded(stereo, 44100, "FLAC"))["text"] == answer["text"]
    assert figures(http)["bam_requests_total", "recognise", "200"] == 3
    assert "anna" not in http.get("/metrics").text
    assert http.get("/health").json()["classes"] == ["_NAME"]
    assert "/v1/users/{user}/recognitions" in http.get("/openapi.json").json()["paths"]
    assert not list(tmp_path.rglob("*.flac"))


def test_a_class_comes_from_the_user_the_device_the_location_or_the_default(
    start, call, first_pass, tmp_path
):
    folder = tmp_path / "classes"
    for file, name in [
        ("name.list", call.name.lower()),
        ("location/Paris/_NAME.grammar", f"({call.name.upper()} | goat)"),
        ("device/car/NAME.list", call.name.swapcase()),
    ]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(name)
    http = start(classes=SharedClasses.read(folder, first_pass, ["_NAME"]))
    set_contacts(http)
    for user, device, location, text, source in [
        ("anna", "car", "paris", call.name, "user"),
        ("ben", "car", "paris", call.name.swapcase(), "device"),
        ("ben", "phone", "paris", call.name.upper(), "location"),
        ("ben", "phone", "rome", call.name.lower(), "default"),
    ]:
        (fill,) = recognise(http, call.data, user, device=device, location=location)["classes"]
        assert (fill["text"], fill["source"]) == (text, source)
    (folder / "nmae.list").write_text("ben")
    with pytest.raises(InputError, match=r"nmae\.list: The language model has no _NMAE"):
        SharedClasses.read(folder, first_pass, ["_NAME"])


def test_a_stream_gives_partial_results_before_its_end_and_then_the_answer(start, call):
    http = start()
    set_contacts(http)
    data = pcm(soxr.resample(call.samples, 16000, 48000))
    with stream(http, rate=48000) as link:
        for at in range(0, len(data), 9999):
            link.send(data[at : at + 9999])
        assert json.loads(link.recv(20))["partial"]
        link.send("end")
        assert last_message(link)["answer"]["text"] == call.text


def test_bad_requests_get_their_reason(start, call):
    http = start(limits=Limits(max_seconds=4, max_bytes=200_000, max_wait=0.3))
    for body, status, reason in [
        (b"", 422, "empty"),
        (b"not audio at all", 422, "unknown format"),
        (call.data[:20_000], 422, "truncated"),
        (encoded(np.zeros(100)), 422, "too short"),
        (encoded(call.samples[:8000], 8000), 422, "8 kHz"),
        (encoded(np.full(9000, np.nan), subtype="FLOAT"), 422, "NaN"),
        (encoded(np.zeros(16000 * 60), kind="FLAC"), 413, "longer than 4 s"),
        (bytes(200_001), 413, "larger than 200,000"),
        (iter([bytes(150_000)] * 2), 413, "larger than 200,000"),
    ]:
        reply = http.post(f"{ANNA}/recognitions", content=body)
        assert (reply.status_code, reason in reply.json()["detail"]) == (status, True), reason
        assert "/tmp" not in reply.text
    for method, path, request, status in [
        ("POST", f"{ANNA}/recognitions?nbest=0", {"content": call.data}, 422),
        ("POST", f"{ANNA}/recognitions?devise=car", {"content": call.data}, 422),
        ("POST", f"{ANNA}/recognitions", {"files": {"audio": call.data}}, 415),
        ("PUT", f"{ANNA}/classes/song", {"json": {"entries": ["ben"]}}, 404),
        ("PUT", f"{ANNA}/classes/name", {"json": {"entries": ["ben"] * 10_001}}, 422),
        ("PUT", f"{ANNA}/classes/name", {"json": {"entries": ["李明"]}}, 422),
        ("PUT", f"{ANNA}/classes/name", {"content": b"\xffBen\nJill"}, 422),
        ("PUT", f"{ANNA}/recognitions/1/text", {"json": {"text": "no log"}}, 409),
        ("DELETE", "/v1/users/%2E%2E", {}, 422),
        ("DELETE", f"/v1/users/{RECOGNITIONS}", {}, 422),
    ]:
        reply = http.request(method, path, **request)
        assert (reply.status_code, type(reply.json()["detail"])) == (status, str), path
    for opening, messages, status in [
        ({"rate": 8000}, [], 422),
        ({"rate": "fast"}, [], 422),
        ({}, ["end"], 422),
        ({}, [bytes(32_000 * 5)], 413),
        ({}, [bytes(100)], 408),
    ]:
        with stream(http, **opening) as link:
            for message in messages:
                link.send(message)
            assert last_message(link)["status"] == status
    assert recognise(http, encoded(np.zeros(1600)))["confidence"] < 1
    assert http.site.admission.total == 0


def test_a_users_token_reaches_only_that_users_data(start, call):
    http = start(tokens=Tokens(SECRET))
    token = http.post(f"{ANNA}/token", headers=bearer(SECRET)).json()["token"]
    forged, old = token.replace("anna", "ben"), Tokens(SECRET).issue("ben", -1).token
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert len(routes) == 8
    for method, path in routes:
        url = path.format(user="ben", tag="name", id="1")
        for sent, status in [(None, 401), (forged, 401), (old, 401), (token, 403)]:
            assert http.request(method, url, headers=bearer(sent)).status_code == status
    for sent, status in [("", 401), ("é", 401), (token, 403)]:
        with stream(http, "ben", token=sent) as link:
            assert last_message(link)["status"] == status
    http.headers.update(bearer(token))
    assert recognise(http, call.data)["text"]
    assert http.post(f"{ANNA}/token").status_code == 403


def test_without_a_token_only_this_machines_programs_may_ask(start):
    http = start()
    for headers in (
        {"Origin": "http://page.invalid"},
        {"Host": "page.invalid"},
        {"Origin": "null"},
    ):
        assert http.delete(ANNA, headers=headers).status_code == 403
    assert http.delete(ANNA, headers={"Origin": http.url}).status_code == 204
    for host in ("0.0.0.0", "", "::"):
        with pytest.raises(InputError, match="BAM_ASSISTANT_TOKEN"):
            reserve(Tokens(), host)
    with pytest.raises(InputError, match="16 or more"):
        Tokens("short")
    with pytest.raises(InputError, match="Cannot listen"):
        reserve(Tokens(), port=http.base_url.port)


def test_overload_is_refused_at_once_and_passes(start, call):
    http = start(limits=Limits(max_requests=2, max_user_requests=1))
    with stream(http, "anna"), stream(http, "ben"):
        wait_for(lambda: http.site.admission.total == 2)
        for user, status in [("anna", 429), ("carl", 503)]:
            reply = http.post(f"/v1/users/{user}/recognitions", content=call.data)
            assert (reply.status_code, reply.headers["retry-after"]) == (status, "1")
    wait_for(lambda: http.site.admission.total == 0)
    assert recognise(http, call.data)["text"]


def test_concurrent_users_get_only_their_own_words(start, call):
    http, name = start(jobs=4), call.name.lower()
    spellings = {f"user{k}": name[:k] + name[k:].upper() for k in range(4)}

    def ask(user):
        set_contacts(http, [spellings[user]], user)
        return [fill["text"] for fill in recognise(http, call.data, user)["classes"]]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, [*spellings] * 4)) == [[one] for one in spellings.values()] * 4


def test_the_service_learns_from_its_log_without_a_restart(
    start, speech, first_pass, tmp_path, capsys, monkeypatch
):
    log = tmp_path / "log"
    http, said = start(log=RequestLog(log)), read_corpus(speech.extra).utterances[:12]
    fast = [encoded(soxr.resample(soundfile.read(u.audio)[0], 16000, 14000)) for u in said]
    set_contacts(http)
    answers = [recognise(http, data) for data in fast]
    recognise(http, fast[0], log=False)
    assert not any(answer["profile"] for answer in answers)
    path, correction = f"recognitions/{answers[0]['id']}/text", {"text": f"{said[0].text}\n"}
    assert http.put(f"/v1/users/ben/{path}", json=correction).status_code == 404
    assert http.put(f"{ANNA}/{path}", json={"text": " "}).status_code == 422
    assert http.put(f"{ANNA}/{path}", json=correction).status_code == 204

    corpus, lists = read_corpus(log, transcribed=False), list(read_nbest(log / RECOGNITIONS))
    assert [(u.id, u.speaker) for u in corpus.utterances] == [(a["id"], "anna") for a in answers]
    assert corpus.texts == [said[0].text]
    assert [(one.id, one.text) for one in lists] == [(a["id"], a["text"]) for a in answers]

    first_pass.save(tmp_path / "first.h5")
    adapt = f"adapt {log} --first-pass {tmp_path}/first.h5 --users {tmp_path}/site --json".split()
    assert main(adapt) == 0
    (outcome,) = json.loads(capsys.readouterr().out)
    assert (outcome["utterances"], outcome["transcribed"], outcome["published"]) == (12, 1, True)
    assert recognise(http, fast[0])["profile"] == outcome["method"]

    def learn_while_the_user_leaves(first_pass, samples, _, method, learn=adapting.learn_profile):
        http.delete(ANNA).raise_for_status()
        return learn(first_pass, samples, None, method)

    monkeypatch.setattr(adapting, "learn_profile", learn_while_the_user_leaves)
    assert main(adapt) == 0
    (outcome,) = json.loads(capsys.readouterr().out)
    assert outcome["gain"] > 0.02 and not outcome["published"]
    assert http.site.users.main.state("anna") == {}


def test_deleting_a_user_clears_every_site_that_can_be_reached(start, call, tmp_path):
    tokens, listener = Tokens(SECRET), reserve(Tokens())
    peer = f"http://127.0.0.1:{listener.getsockname()[1]}"
    home = start("home", log=RequestLog(tmp_path / "home-log"), tokens=tokens, peers=[peer])
    away = start("away", "home", listener, log=RequestLog(tmp_path / "away-log"), tokens=tokens)
    for http in (home, away):
        http.headers.update(bearer(SECRET))
    set_contacts(home)
    kept = []
    for http in (home, away):
        assert recognise(http, call.data)["text"] == call.text
        kept.append(recognise(http, call.data, "ben")["id"])
    with stream(away, token=SECRET) as link:
        link.send(pcm(call.samples))
        link.recv(20)
        assert home.delete(ANNA, headers=bearer(tokens.issue("anna", 1).token)).status_code == 204
        link.send("end")
        assert last_message(link)["answer"]
    left = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(path.stem for path in left) == [*kept, *["recognitions"] * 2, *["users"] * 2]
    assert [
        n.id for s in ("home", "away") for n in logged_recognitions(tmp_path / f"{s}-log")
    ] == kept
    assert home.site.users.cache.get("anna") is away.site.users.cache.get("anna") is None
    away.stop()
    reply = home.delete(ANNA)
    assert reply.status_code == 503 and peer in reply.text


def test_a_deletion_reaches_a_request_that_is_uploading_and_one_without_its_audio(
    start, call, tmp_path
):
    http = start(log=RequestLog(log := tmp_path / "log"))
    (log / "anna" / f"{recognise(http, call.data)['id']}.flac").unlink()

    def upload():
        yield call.data[:100]
        wait_for(lambda: http.site.admission.total)
        assert httpx.delete(http.url + ANNA, trust_env=False).status_code == 204
        yield call.data[100:]

    recognise(http, upload())
    assert not logged_recognitions(log) and not (log / "anna").exists()


def test_a_language_model_of_the_log_has_tags_for_contacts(start, call, tmp_path):
    http = start(log=RequestLog(log := tmp_path / "log"))
    set_contacts(http)
    assert recognise(http, call.data)["text"] == call.text
    assert main(["lm", str(log / RECOGNITIONS), "-o", str(tmp_path / "lm.arpa")]) == 0
    words = read_arpa(tmp_path / "lm.arpa").words
    assert "_NAME" in words and call.name.lower() not in map(str.lower, words)


def test_a_log_never_takes_over_a_folder_of_other_things(tmp_path):
    (tmp_path / "anna").mkdir()
    with pytest.raises(InputError, match="not a log"):
        RequestLog(tmp_path)


def test_the_client_prefers_the_nearest_site_and_fails_over(start, call, tmp_path):
    far = start("home", log=RequestLog(tmp_path / "log"))
    near, dead = start("near", "home"), reserve(Tokens())
    set_contacts(far)

    class Slow(list):
        def __iter__(self):
            time.sleep(0.1)
            return super().__iter__()

    far.site.recogniser = SimpleNamespace(
        carrier=SimpleNamespace(tags=Slow(["_NAME"])), recognise=far.site.recogniser.recognise
    )
    nowhere = f"http://127.0.0.1:{dead.getsockname()[1]}"
    with dead, Client([nowhere, far.url, near.url], "anna") as client:
        assert client.sites == [near.url, far.url, nowhere]
        assert client.recognise(call.data).text == call.text
        assert near.site.users.loads == {"main": 1, "cache": 1, "store": 0}
        with pytest.raises(Refusal, match="unknown format"):
            client.recognise(b"not audio")
        near.site.admission.total = Limits.max_requests
        answer = client.recognise(call.data)
        assert answer.text == call.text and client.sites[0] == far.url
        near.site.admission.total = 0
        client.measure()
        client.correct(answer, "call ben")
        assert read_corpus(tmp_path / "log").texts == ["call ben"]
        near.stop()
        assert client.set_class("name", ["Ben", "李明"]) == ["李明"]
        with pytest.raises(ConnectionError, match="Some data may be left"):
            client.delete()
        assert far.get(f"{ANNA}/classes/name").json() == {"entries": []}


class Arbiter:
    """Does as the request's context says."""

    def short_circuits(self, embedded, context=""):
        return context == "sure"

    def prefers_cloud(self, embedded, cloud, context=""):
        return context == "cloud"


def test_the_cloud_side_is_used_only_if_it_is_chosen_and_in_time(start, call, tmp_path):
    theirs, gate = Tokens("the-clouds-own-secret"), Event()
    far = start("cloud", tokens=theirs, log=RequestLog(tmp_path / "log"))
    guest = theirs.issue("guest", 1).token
    far.headers.update(bearer(guest))
    set_contacts(far, [call.name.upper()], "guest")
    patient = start("a", cloud=Cloud(far.url, Arbiter(), guest, 20), tokens=Tokens(SECRET))
    hasty = start("b", cloud=Cloud(far.url, Arbiter(), guest, 0.05))
    patient.headers.update(bearer(Tokens(SECRET).issue("anna", 1).token))
    answer = recognise(patient, call.data, context="cloud", nbest=1)
    assert (answer["side"], len(answer["hypotheses"])) == ("cloud", 1)
    assert call.name.upper() in answer["text"]
    assert recognise(patient, call.data)["side"] == "embedded"
    assert not list((tmp_path / "log").rglob("*.flac"))

    far.site.classifier = SimpleNamespace(predict=lambda _: [str(gate.wait(20))])
    assert recognise(patient, call.data, context="sure")["side"] == "embedded"
    assert recognise(hasty, call.data, context="cloud")["side"] == "embedded"
    gate.set()
    far.stop()
    assert recognise(hasty, call.data, context="cloud")["side"] == "embedded"
    patient.headers.update(bearer(SECRET))
    outcomes = [{k[1] for k in figures(h) if k[0] == "bam_cloud_total"} for h in (patient, hasty)]
    assert outcomes == [{"cloud", "embedded", "short-circuit"}, {"slow", "down"}]
