import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from alignment.first_pass import FirstPass
from alignment.language.models import read_language_model
from alignment.search.beam import Beams
from assistant.recogniser import Recogniser
from assistant.request_log import RequestLog
from assistant.service import server
from assistant.service.access import SECRET, Tokens
from assistant.service.cloud import WAIT, Cloud
from assistant.service.options import Limits
from assistant.service.shared_classes import SharedClasses
from assistant.service.site import Classifier, Site
from assistant.user_cache import COPIES, ClusterCache
from assistant.users import REFRESH, Users
from bam.errors import InputError
from bam.weights import Weights
from serving.rescorer import Rescorer

from ..arguments import FLAT, Jobs, WeightsPath
from ..terminal import say


def assistant(
    *,
    lm: Path,
    model: str | None = None,
    first_pass: str | None = None,
    weights: WeightsPath = None,
    users: str = "users",
    classes: Path | None = None,
    log: Path | None = None,
    host: str = server.HOST,
    port: int = server.PORT,
    cache: str | None = None,
    main: str | None = None,
    peer: list[str] | None = None,
    refresh: float = REFRESH,
    classifier: str | None = None,
    arbiter: str | None = None,
    cloud: str | None = None,
    cloud_wait: float = WAIT,
    limits: Annotated[Limits, FLAT] = Limits(),
    beams: Annotated[Beams, FLAT] = Beams(),
    jobs: Jobs = None,
) -> None:
    """Serve personal speech recognition, and print its URL when it is ready.

    Args:
        lm: An ARPA model or a .grammar file, which may have class tags such as _NAME.
        model: A BAM to rescore with: a folder, or redis://HOST:PORT/NAME.
        first_pass: A file that `bam first-pass` wrote, to serve without a BAM.
        users: The store of users' profiles and lists: a folder, or s3://BUCKET/PREFIX.
        classes: A folder of classes by device class, by location, and by default.
        log: Keep requests in this folder, as a corpus for `bam adapt`. By default none is kept.
        host: Anywhere but on loopback, BAM_ASSISTANT_TOKEN must hold the operator's token.
        port: With 0, a free one.
        cache: redis://HOST:PORT/NAME. By default users' models are cached in this process.
        main: The main site's store. --users then holds this site's copies.
        peer: The URL of another site, to pass deletions on to. Repeat it for each.
        refresh: Seconds after which a user's models are read from S3 again.
        classifier: A file that `bam transfer` saved. Each answer gets its label.
        arbiter: A file that `bam arbitrate train` wrote, to choose between this site and --cloud.
        cloud: The URL of a second recogniser. BAM_CLOUD_TOKEN holds its token for `guest`.
        cloud_wait: Seconds to wait for it, once this site has its own result.
    """
    if not (model or first_pass):
        raise InputError("There is nothing to recognise with", "Give --model or --first-pass")
    if bool(arbiter) != bool(cloud):
        raise InputError("Arbitration needs both --arbiter and --cloud", "Give both, or neither")
    tokens = Tokens(os.environ.get(SECRET))
    with server.reserve(tokens, host, port) as listener:
        acoustic = Rescorer(model) if model else FirstPass.load(first_pass or "")
        if isinstance(acoustic, Rescorer) and first_pass:
            acoustic.require(FirstPass.load(first_pass))
        chosen = Weights.load(weights) if weights else Weights()
        recogniser = Recogniser(acoustic, read_language_model(lm), chosen, beams)
        first, tags = recogniser.first_pass, recogniser.carrier.tags
        site = Site(
            recogniser,
            Users(first, users, _cluster(cache) if cache else None, main, refresh),
            SharedClasses.read(classes, first, tags) if classes else SharedClasses(),
            RequestLog(log) if log else None,
            tokens,
            limits,
            peer or (),
            _classifier(classifier) if classifier else None,
            _cloud(cloud, arbiter, cloud_wait) if cloud and arbiter else None,
            jobs,
        )
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with server.serve(site, listener) as url, suppress(KeyboardInterrupt):
            print(url, flush=True)
            say("Serving. Press Ctrl-C to stop.")
            while True:
                signal.pause()


def _cluster(address: str) -> ClusterCache:
    cache = ClusterCache(address)
    if (copies := cache.copies()) < COPIES:
        say(f"The cache keeps {copies} of {COPIES} copies. Give each shard {COPIES - 1} replicas.")
    return cache


def _classifier(path: str) -> Classifier:
    from assistant.transfer.classifier import TextClassifier

    if (classifier := TextClassifier.load(path)).form != "text":
        raise InputError("The classifier reads SVMlight", "Train one on CSV of text", path)
    return classifier


def _cloud(url: str, path: str, wait: float) -> Cloud:
    from assistant.arbitration.arbiter import Arbiter

    return Cloud(url, Arbiter.load(path), os.environ.get("BAM_CLOUD_TOKEN"), wait)
