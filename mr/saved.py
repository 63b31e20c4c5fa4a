"""Features and alignments on disk, so that a sweep of options aligns once.

Like a model, this is a folder of HDF5 files named after their content, and a manifest.
"""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise

import h5py
import numpy as np

from bam.arrays import offsets_of
from bam.folder import read_named, write_named
from bam.phones import StatePath
from bam.storage import Location
from mr.mapper import Speech

VERSION = 1


def write_speech(folder: Location, speech: Sequence[Speech]) -> str:
    """Write one chunk, and return the file's name."""
    paths = [path for one in speech for path in one.paths]
    datasets = {
        "ids": np.array([one.id.encode() for one in speech]),
        "frames": np.concatenate([one.frames for one in speech], dtype=np.float32),
        "frame_offsets": offsets_of([len(one.frames) for one in speech]),
        "path_offsets": offsets_of([len(one.paths) for one in speech]),
        "starts": np.array([path.start for path in paths]),
        "phone_offsets": offsets_of([len(path.phones) for path in paths]),
        "phones": np.concatenate([path.phones for path in paths]),
        "positions": np.concatenate([path.positions for path in paths]),
        "durations": np.concatenate([path.durations for path in paths]),
    }
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["version"] = VERSION
        for name, data in datasets.items():
            file.create_dataset(name, data=data, track_times=False)
    return write_named(folder, "speech", buffer.getvalue())


def read_speech(location: Location) -> Iterator[Speech]:
    with h5py.File(io.BytesIO(read_named(location))) as file:
        data = {name: dataset[()] for name, dataset in file.items()}
    paths = [
        StatePath(data["phones"][a:b], data["positions"][a:b], data["durations"][a:b], int(start))
        for start, (a, b) in zip(data["starts"], pairwise(data["phone_offsets"]), strict=True)
    ]
    spans = (pairwise(data[name]) for name in ("frame_offsets", "path_offsets"))
    for name, frames, own in zip(data["ids"], *spans, strict=True):
        yield Speech(name.decode(), data["frames"][slice(*frames)], paths[slice(*own)])
