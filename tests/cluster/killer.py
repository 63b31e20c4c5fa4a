"""As `sitecustomize.py` on the tasks' path, this kills one mapper and one reducer.

Each dies as it reports: the mapper has emitted a chunk's records, and the reducer has written its
shard. A folder `mapper` or `reducer` beside this file says that it has happened.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

armed = False


def arm(event, _):
    global armed
    if armed or event != "open" or not hasattr(sys.modules.get("mr.tasks"), "Tally"):
        return
    armed, tally = True, sys.modules["mr.tasks"].Tally

    def to_json(self, working=tally.to_json):
        with suppress(FileExistsError):
            Path(__file__).with_name("reducer" if self.shards else "mapper").mkdir()
            os.kill(os.getpid(), signal.SIGKILL)
        return working(self)

    tally.to_json = to_json


sys.addaudithook(arm)
