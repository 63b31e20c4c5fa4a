"""A model is a folder of immutable files, and a manifest that lists them and is written last."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from bam.errors import InputError
from bam.folder import damaged, json_digest, remove_unlisted, seal, unseal
from bam.shard import VERSION, Shard
from bam.storage import Location, join, list_files, read_bytes, write_bytes

MANIFEST = "bam-model.json"


@dataclass(frozen=True)
class Manifest:
    """Everything about a model but its mixtures and the bytes of its first pass."""

    order: int
    word_positions: bool
    dim: int
    first_pass_digest: str
    first_pass_file: str
    shards: list[Shard]
    training: dict[str, Any]
    """The options and counters of the training run, for people to read."""

    @property
    def digest(self) -> str:
        """Covers every key, count and parameter, however they are spread over shards."""
        entries = sum(int(shard.entry_sum, 16) for shard in self.shards)
        return json_digest([self.order, self.word_positions, self.first_pass_digest, entries])

    def info(self) -> dict[str, Any]:
        """Sizes, digests and training options, ready for JSON."""
        orders = range(self.order + 1)
        states = [sum(shard.states[k] for shard in self.shards) for k in orders]
        gaussians = [sum(shard.gaussians[k] for shard in self.shards) for k in orders]
        return {
            "states": sum(states),
            "gaussians": sum(gaussians),
            "digest": self.digest,
            "order": self.order,
            "word_positions": self.word_positions,
            "dim": self.dim,
            "states_by_order": states,
            "gaussians_by_order": gaussians,
            "shards": len(self.shards),
            "bytes": sum(shard.size for shard in self.shards),
            "first_pass": self.first_pass_digest,
            **self.training,
        }

    def to_bytes(self) -> bytes:
        return seal(asdict(self), VERSION)

    @classmethod
    def from_bytes(cls, data: bytes, source: Location) -> Self:
        """`source` is where the bytes are from, for messages."""
        fields = unseal(data, VERSION, source)
        return cls(shards=[Shard(**shard) for shard in fields.pop("shards")], **fields)


def read_manifest(folder: Location) -> Manifest:
    """The manifest of a model, once it is seen that the files that it lists are all there."""
    sizes = list_files(folder)
    if MANIFEST not in sizes:
        raise InputError(
            f"There is no finished model here: {MANIFEST} is missing",
            "Give the folder that `bam train` wrote, or run that again to finish it",
            folder,
        )
    path = join(folder, MANIFEST)
    manifest = Manifest.from_bytes(read_bytes(path), path)
    _check_present(folder, manifest, sizes)
    return manifest


def model_info(folder: Location) -> dict[str, Any]:
    """What `bam info` prints."""
    return read_manifest(folder).info()


def commit(folder: Location, manifest: Manifest) -> None:
    """Make the manifest's files the model. Until then, an older model in the folder is whole."""
    _check_present(folder, manifest, list_files(folder))
    write_bytes(join(folder, MANIFEST), manifest.to_bytes())
    listed = [manifest.first_pass_file, *(shard.name for shard in manifest.shards)]
    remove_unlisted(folder, ("shard", "first-pass"), listed)


def _check_present(folder: Location, manifest: Manifest, sizes: dict[str, int]) -> None:
    for shard in manifest.shards:
        if sizes.get(shard.name) != shard.size:
            raise damaged(join(folder, shard.name), f"it is missing or not {shard.size:,} bytes")
