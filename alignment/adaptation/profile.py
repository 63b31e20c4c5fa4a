"""What has been learned of one user's or device's voice."""

from collections.abc import Buffer
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation import fmllr
from alignment.adaptation.means import MeanShifts
from alignment.features.projection import project
from alignment.first_pass import FirstPass
from bam.arrays import Floats, Longs
from bam.errors import InputError
from bam.packing import pack, unpack
from bam.storage import Location

VERSION = 1
Method = Literal["offset", "diagonal", "cma", "mllr", "map"]
"""From the simplest. The first three transform frames, and the last two go on to move means."""
MEAN_FRAMES = 2000
"""The most that the stored cepstral mean counts for against an utterance's own."""


@dataclass(frozen=True)
class Profile:
    first_pass_digest: str
    method: Method
    frames: int
    """That it was learned from."""
    mean: Floats
    """Of the cepstra."""
    transform: Floats
    """(D, D + 1), as `fmllr.apply` takes it."""
    shifts: MeanShifts | None = None
    heard: Longs = field(default_factory=lambda: np.zeros(0, np.int64))
    """Hashes of the utterances that it was learned from, which cannot serve to test it."""

    @classmethod
    def of_nobody(cls, first_pass: FirstPass) -> Self:
        """The profile that changes nothing."""
        mean = np.zeros(first_pass.mfcc.cepstra, np.float32)
        transform = fmllr.identity(first_pass.dim).astype(np.float32)
        return cls(first_pass.digest, "offset", 0, mean, transform)

    def centre(self, total: np.ndarray, count: int) -> Floats:
        """What to subtract from `count` cepstra that sum to `total`."""
        weight = min(self.frames, MEAN_FRAMES)
        return ((total + weight * self.mean) / (count + weight)).astype(np.float32)

    def frames_of(
        self, first_pass: FirstPass, cepstra: Floats, centre: Floats | None = None
    ) -> Floats:
        """An utterance's adapted frames, from its raw cepstra."""
        return fmllr.apply(self.transform, self.centred(first_pass, cepstra, centre))

    def centred(
        self, first_pass: FirstPass, cepstra: Floats, centre: Floats | None = None
    ) -> Floats:
        """Its frames before the transform."""
        self._require(first_pass)
        centre = self.centre(cepstra.sum(axis=0), len(cepstra)) if centre is None else centre
        return project(cepstra - centre, first_pass.projection)

    def model_of(self, first_pass: FirstPass) -> AcousticModel:
        """The model that scores those frames."""
        self._require(first_pass)
        return first_pass.mean_adapter.shifted(self.shifts) if self.shifts else first_pass.model

    def _require(self, first_pass: FirstPass) -> None:
        if self.first_pass_digest != first_pass.digest:
            raise InputError("The profile belongs to another first pass", "Run `bam adapt` again")

    def to_bytes(self) -> bytes:
        fields = vars(self) | (self.shifts._asdict() if self.shifts else {})
        return pack("voice profile", VERSION, fields | {"shifts": self.shifts is not None})

    @classmethod
    def from_bytes(cls, data: Buffer, origin: Location = "A voice profile") -> Self:
        fields = unpack("voice profile", VERSION, data, origin)
        shifts = fields.pop("shifts") and MeanShifts._make(map(fields.pop, MeanShifts._fields))
        return cls(**fields, shifts=shifts or None)
