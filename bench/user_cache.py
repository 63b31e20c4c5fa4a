"""Loading users' models from a cluster cache with three copies, and killing one of its servers.

    python bench/user_cache.py FIRST_PASS [USERS]

The users are synthetic: random profiles of the real sizes, and contacts of two random words of the
lexicon. 100,000 need 14 GB of memory, and a third of that in the temporary folder. A load is
`Users.get`: the round trip, the check against the store, the checksums and the parsing.
"""

import random
import sys
import time
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

from alignment.adaptation.profile import Profile
from alignment.first_pass import FirstPass
from assistant.user_cache import COPIES, LIFETIME, ClusterCache
from assistant.user_store import PROFILE
from assistant.users import Users
from serving.launcher import local_cluster, wait_until
from serving.servers import info_fields

KINDS = [("cma", 10, 0.975), ("mllr", 200, 0.02), ("map", 1000, 0.005)]
"""The profile's method, the contacts, and the share of the users."""
LOADS, FAILOVER_SECONDS = 3000, 12
RANDOM = random.Random(0)


class BulkCache(ClusterCache):
    """Fills the cluster in batches, to save the round trips."""

    def __init__(self, address):
        super().__init__(address)
        self.batch = []

    def put(self, user, value):
        self.batch.append(self._command("SET", user, value, "EX", LIFETIME))
        if len(self.batch) == 50:
            self.flush()

    def flush(self):
        self._servers.run(self.batch)
        self.batch = []


def files_of(users, method, contacts):
    first_pass = users.first_pass
    words = [word for word in first_pass.lexicon.words if word.isalpha()]
    stats = np.random.default_rng(0).uniform(1, 9, first_pass.model.rows.shape)
    shifts = first_pass.mean_adapter.shifts(stats)
    shifts = {"cma": None, "mllr": shifts.regressed_only(), "map": shifts}[method]
    profile = replace(Profile.of_nobody(first_pass), method=method, shifts=shifts)
    users.set_class(method, "_NAME", [" ".join(RANDOM.sample(words, 2)) for _ in range(contacts)])
    users.main.write(method, PROFILE, profile.to_bytes())
    return {name: users.main.read(method, name) for name in users.main.state(method)}


def populate(users, count):
    """The users of each kind."""
    kinds = {}
    for method, contacts, share in KINDS:
        files = files_of(users, method, contacts)
        kinds[method] = [f"{method}-{number}" for number in range(round(share * count))]
        for user in kinds[method]:
            for name, data in files.items():
                users.main.write(user, name, data)
            users.prefetch(user)
    users.cache.flush()
    return kinds


def load_ms(users, user):
    start = time.perf_counter()
    found = users.get(user)
    elapsed = time.perf_counter() - start
    assert user.startswith(found.profile.method) and found.fillers["_NAME"].words
    return 1000 * elapsed


def report(title, users, names):
    before = users.loads.copy()
    times = [load_ms(users, name) for name in names]
    median, tail, most = np.percentile(times, [50, 99, 100])
    sources = dict(users.loads - before)
    print(f"{title}: median {median:.2f}, p99 {tail:.2f}, most {most:.1f} ms; {sources}")


def for_seconds(seconds, names):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(0.002)
        yield RANDOM.choice(names)


def main(first_pass, count=100_000):
    with TemporaryDirectory() as folder, local_cluster(3, COPIES - 1) as cluster:
        address = f"redis://{cluster[0].address.node}/users"
        users = Users(FirstPass.load(first_pass), folder, BulkCache(address))
        kinds = populate(users, int(count))
        cache = users.cache = ClusterCache(address)
        everyone = [user for names in kinds.values() for user in names]
        wait_until(lambda: sum(s.ask("DBSIZE") for s in cluster) >= COPIES * len(everyone))
        used = sum(int(info_fields(s.ask("INFO", "memory"))["used_memory"]) for s in cluster)
        keys = sum(server.ask("DBSIZE") for server in cluster)
        print(f"Stored {len(everyone):,} users: {keys:,} keys, {used / 1e9:.1f} GB", flush=True)
        report("All users", users, RANDOM.choices(everyone, k=3 * LOADS))
        for method, contacts, _ in KINDS:
            size = len(cache.get(kinds[method][0])) / 1000
            title = f"{method} and {contacts:,} contacts, {size:.0f} kB"
            report(title, users, RANDOM.choices(kinds[method], k=LOADS))
        cluster[0].process.kill()
        report("After killing a primary", users, for_seconds(FAILOVER_SECONDS, everyone))
        report("After the failover", users, RANDOM.choices(everyone, k=LOADS))


if __name__ == "__main__":
    main(*sys.argv[1:])
