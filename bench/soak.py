"""`bam assistant` under eight clients: lost requests, memory, and words in the wrong results.

    python bench/soak.py [SECONDS]

The speech is synthetic. Every client sends the same recordings, which hold all 18 names, and has
two of those names as its contacts, so a list that leaked would be heard. Clients upload, stream,
correct, replace their lists and delete their data. They start each request at the same moment,
and pause between requests.
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import soundfile
from bam_cli.synthesis import make_corpus
from bam_cli.synthetic_language import draw_sentence
from websockets.sync.client import connect

from alignment.corpus.reading import read_corpus
from alignment.language.arpa import write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import read_lexicon
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from assistant.client import Client
from assistant.service.messages import Answer
from mr.options import TrainingOptions
from mr.training import train_model

CLIENTS, PERIOD, SAMPLES = 8, 1.0, 10
RANDOM = random.Random(0)
NAMES = sorted({draw_sentence(RANDOM, "NAME")[0] for _ in range(500)})


def prepare(folder):
    """Write a model and a carrier, and return the utterances that hold a name."""
    speech = make_corpus(folder / "speech", size=0.25)
    corpus, lexicon = read_corpus(speech.extra), read_lexicon(speech.lexicon)
    first_pass = train_first_pass(corpus, lexicon, FirstPassOptions(perturb=False))[0]
    train_model([corpus], first_pass, folder / "model", TrainingOptions(order=1), jobs=1)
    text = (["_NAME" if w in NAMES else w for w in draw_sentence(RANDOM)] for _ in range(3000))
    write_arpa(estimate(text, KneserNeyOptions()), folder / "lm.arpa")
    return [u for u in corpus.utterances if set(u.text.split()) & set(NAMES)]


def streamed(url, user, audio):
    pcm, rate = soundfile.read(audio, dtype="int16")
    with connect(f"{url.replace('http', 'ws')}/v1/users/{user}/stream") as link:
        link.send(json.dumps({"rate": rate}))
        for start in range(0, len(pcm), rate // 4):
            link.send(pcm[start : start + rate // 4].tobytes())
        link.send("end")
        return Answer(**[*map(json.loads, link)][-1]["answer"])


def act(url, number, calls, seconds):
    user, own, rng = f"user-{number}", NAMES[2 * number : 2 * number + 2], random.Random(number)
    counts, times, end = Counter(), [], time.monotonic() + seconds
    with Client(url, user) as client:
        client.set_class("name", own)
        while time.monotonic() < end:
            time.sleep(-time.monotonic() % PERIOD)
            call, dice, start = rng.choice(calls), rng.random(), time.monotonic()
            counts["recognitions"] += 1
            try:
                stream = rng.random() < 0.25
                answer = streamed(url, user, call.audio) if stream else client.recognise(call.audio)
                times.append(time.monotonic() - start)
                if dice < 0.1:
                    client.correct(answer, call.text)
                if dice < 0.01:
                    client.delete()
                if dice < 0.05:
                    client.set_class("name", own + rng.sample(own, 1))
            except Exception as error:
                counts["lost"] += 1
                print(user, repr(error))
                continue
            heard = {word for one in answer.hypotheses for word in one.text.split()} & set(NAMES)
            others = set(call.text.split()) & set(NAMES) - set(own)
            counts.update(streams=stream, own_names=bool(heard & set(own)))
            counts.update(others_spoken=bool(others), leaks=bool(heard - set(own)))
    return counts, times


def figure(url, name):
    lines = httpx.get(f"{url}/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(name))


def soak(url, calls, seconds):
    memory, cpu = [], figure(url, "process_cpu_seconds_total")
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(act, url, number, calls, seconds) for number in range(CLIENTS)]
        for _ in range(SAMPLES):
            time.sleep(seconds / SAMPLES)
            memory.append(figure(url, "process_resident_memory_bytes") / 1e6)
    counts, times = Counter(lost=0, leaks=0), []
    for client in clients:
        counts.update(client.result()[0])
        times += client.result()[1]
    print(dict(counts))
    median, tail = 1000 * np.percentile(times, [50, 99])
    print(f"Latency: median {median:.0f}, p99 {tail:.0f} ms")
    print(f"Resident MB every {seconds / SAMPLES:g} s:", *(f"{mb:.1f}" for mb in memory))
    print(f"The service's CPU: {figure(url, 'process_cpu_seconds_total') - cpu:.0f} s")
    return counts["lost"] + counts["leaks"]


def main(seconds=600):
    with TemporaryDirectory() as folder:
        calls = prepare(Path(folder))
        options = ["--model=model", "--lm=lm.arpa", "--log=log", "--port=0", "--jobs=2"]
        command = [Path(sys.executable).with_name("bam"), "assistant", *options]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as service:
            try:
                return bool(soak(service.stdout.readline().strip(), calls, float(seconds)))
            finally:
                service.terminate()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
