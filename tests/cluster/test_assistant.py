"""The service with a real cache cluster, moto's S3 and Chromium, on synthetic speech."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import httpx
import pytest
import soundfile
from bam_cli.main import main
from bam_cli.synthetic_language import draw_sentence

from alignment.corpus.audio import read_audio
from alignment.corpus.reading import read_corpus
from alignment.language.arpa import read_arpa, write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.phrases import Phrases
from alignment.search.fillers import compile_filler
from assistant.client import Client
from assistant.recogniser import Recogniser
from assistant.service.access import SECRET, Tokens, bearer
from assistant.user_cache import ClusterCache
from assistant.users import Users
from serving.launcher import local_cluster, wait_until

from .installing import pip_install, require

PLAYWRIGHT = "playwright==1.66.1"
RNG = random.Random(0)
NAMES = sorted({draw_sentence(RNG, "NAME")[0] for _ in range(500)})
CONTACTS = [name.title() for name in NAMES]
OPERATOR = "the-operators-secret"


@pytest.fixture(scope="module")
def models(first_pass, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    text = (["_NAME" if w in NAMES else w for w in draw_sentence(RNG)] for _ in range(3000))
    write_arpa(estimate(text, KneserNeyOptions()), folder / "lm.arpa")
    first_pass.save(folder / "first.h5")
    return folder


@pytest.fixture(scope="module")
def call(speech, first_pass, models):
    """A short utterance with a name in it, that the small first pass gets right."""
    recogniser = Recogniser(first_pass, read_arpa(models / "lm.arpa"))
    fillers = {"_NAME": compile_filler(first_pass, Phrases.of_entries(NAMES))}
    said = read_corpus(speech.extra).utterances
    for u in (u for u in said if set(u.text.split()[:-1]) & set(NAMES) and 2 < u.seconds < 3):
        nbest = recogniser.recognise(read_audio(u, 16000), fillers=fillers).nbest
        if nbest.text == u.text and min(nbest.word_confidences) > 0.95:
            return u
    raise AssertionError


@contextmanager
def assistant(models, *options):
    """The URL of a running `bam assistant`, which must end cleanly."""
    command = [Path(sys.executable).with_name("bam"), "assistant", "--port", "0", "--jobs", "2"]
    command += ["--first-pass", models / "first.h5", "--lm", models / "lm.arpa", *options]
    environment = os.environ | {SECRET: OPERATOR}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def holders(cluster):
    return [server for server in cluster if server.process.poll() is None and server.ask("DBSIZE")]


def primary_of(servers):
    return next((server for server in servers if server.ask("ROLE")[0] == b"master"), None)


def test_killing_a_cache_server_fails_no_request(models, call, tmp_path):
    with local_cluster(3, 2) as cluster:
        options = "--users", tmp_path, "--cache", f"redis://{cluster[0].address.node}/users"
        with assistant(models, *options) as url, Client(url, "anna", OPERATOR) as client:
            client.set_class("name", CONTACTS)
            wait_until(lambda: len(holders(cluster)) == 3)
            expected, done = client.recognise(call.audio), Event()
            assert expected.classes

            def keep_asking():
                texts = set()
                while not done.wait(0.05):
                    texts.add(client.recognise(call.audio).text)
                return texts

            def loads():
                lines = httpx.get(f"{url}/metrics", headers=bearer(OPERATOR)).text.splitlines()
                return [float(x.split()[1]) for x in lines if x.startswith("bam_user_loads")]

            with ThreadPoolExecutor() as pool:
                askers = [pool.submit(keep_asking) for _ in range(3)]
                try:
                    (victim := primary_of(holders(cluster))).process.kill()
                    victim.process.wait()
                    wait_until(lambda: primary_of(holders(cluster)))
                    hits = loads()[0]
                    wait_until(lambda: loads()[0] > hits + 3)
                finally:
                    done.set()
            assert [asker.result() for asker in askers] == [{expected.text}] * 3
            assert loads()[1] > 3  # The store answered during the failover.
            client.delete()
            wait_until(lambda: not holders(cluster))


def test_a_frozen_server_is_passed_over_and_a_late_write_cannot_undo_a_deletion():
    with local_cluster(1) as (server,):
        cache = ClusterCache(str(server.address))
        assert cache.copies() == 1
        server.process.send_signal(signal.SIGSTOP)
        cache.put("anna", b"late")
        assert cache.get("anna") is None
        with ThreadPoolExecutor() as pool:
            dropping = pool.submit(cache.drop, "anna")
            time.sleep(0.2)
            assert not dropping.done()
            server.process.send_signal(signal.SIGCONT)
        assert dropping.exception() is None and server.ask("DBSIZE") == 0


def test_a_site_follows_a_main_store_on_s3(s3, first_pass, models, speech, tmp_path):
    store, user = "s3://speech/users", read_corpus(speech.test).utterances[0].speaker
    home = Users(first_pass, store)
    site = Users(first_pass, tmp_path, main=store, refresh=0)
    home.set_class(user, "_NAME", CONTACTS)
    assert sorted(site.get(user).fillers["_NAME"].words) == CONTACTS
    adapt = f"adapt {speech.test} --first-pass {models}/first.h5 --users {store} --jobs 1"
    assert main(adapt.split()) == 0
    wait_until(lambda: site.get(user).profile)
    site.close()

    restarted = Users(first_pass, tmp_path, main=store)
    assert restarted.get(user).profile and restarted.loads["store"] == 1
    assert home.erase(user) == []
    wait_until(lambda: not restarted.get(user).fillers)
    restarted.close()
    assert restarted.own.state(user) == home.main.state(user) == {}


def test_the_page_uploads_records_corrects_and_deletes(models, call, tmp_path, monkeypatch):
    require("chromium", "chromium")
    monkeypatch.syspath_prepend(pip_install(PLAYWRIGHT))
    from playwright.sync_api import expect, sync_playwright

    samples, rate = soundfile.read(call.audio)
    soundfile.write(tmp_path / "microphone.wav", [*samples, *samples[-800:].tolist() * 10], rate)
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={tmp_path}/microphone.wav",
    ]
    log, name = tmp_path / "log", next(w.title() for w in call.text.split() if w in NAMES)
    expect.set_options(timeout=30_000)
    with (
        assistant(models, "--users", tmp_path / "users", "--log", log) as url,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, errors = browser.new_page(viewport={"width": 900, "height": 900}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        status, text = page.locator("#status"), page.locator("#text")
        page.set_input_files("#file", call.audio)
        expect(status).to_contain_text("The token is missing")

        page.fill("#token", Tokens(OPERATOR).issue("demo", 1).token)
        page.fill("#entries", f"{name}\n<b>李明</b>")
        page.click("#save")
        expect(status).to_contain_text("cannot be pronounced: <b>李明</b>")
        page.set_input_files("#file", call.audio)
        expect(page.locator("#facts")).to_contain_text(f"_NAME = {name} (user)")
        page.fill("#correction", call.text)
        page.click("#correct")
        expect(status).to_have_text("The correction is stored.")
        assert read_corpus(log).texts == [call.text]
        page.screenshot(path=tmp_path / "page.png", full_page=True)

        page.click("#record")
        expect(page.locator("#text.partial")).to_contain_text(name)
        page.click("#record")
        expect(page.locator("#answer")).to_be_visible()
        expect(text).to_contain_text(name)
        assert len(list(log.rglob("*.flac"))) == 2

        page.on("dialog", lambda dialog: dialog.accept())
        page.click("#delete")
        expect(status).to_have_text("Your data is deleted.")
        assert not list(log.rglob("*.flac")) and not errors
        browser.close()
