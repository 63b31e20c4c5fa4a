"""The network: each bag's embeddings are summed, and join the numbers below one ReLU layer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from assistant.arbitration.encoding import Inputs
from bam.arrays import Floats, Longs

EMBEDDING, HIDDEN = 8, 64
BATCH, RATE, DECAY, DROPOUT = 128, 3e-3, 0.1, 0.3
MIN_STEPS, MAX_ROUNDS, PATIENCE = 20, 100, 4
"""A round is an epoch, or so many steps if that is more."""


class Examples(NamedTuple):
    inputs: Inputs
    labels: Longs
    """The first class is the embedded side's, and the last the cloud's."""
    weights: Floats

    def take(self, rows: Longs) -> Examples:
        return Examples(self.inputs.take(rows), self.labels[rows], self.weights[rows])


@dataclass(frozen=True)
class Network:
    embeddings: Floats
    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats

    def margins(self, inputs: Inputs) -> Floats:
        """`log p(cloud) − log p(embedded)`"""
        logits = self._forward(inputs)[-1]
        return logits[:, -1] - logits[:, 0]

    def loss(self, examples: Examples) -> float:
        """The weighted mean of the cross-entropy."""
        logs = log_softmax(self._forward(examples.inputs)[-1], axis=1)
        return -np.average(logs[np.arange(len(logs)), examples.labels], weights=examples.weights)

    def gradients(self, examples: Examples, kept: Floats | float = 1.0) -> list[Floats]:
        """Of `loss`, in the order of the fields. `kept` scales each bag's sum."""
        inputs, labels, weights = examples
        below, active, logits = self._forward(inputs, kept)
        at_output = softmax(logits, axis=1)
        at_output[np.arange(len(labels)), labels] -= 1
        at_output *= weights[:, None] / weights.sum()
        at_hidden = at_output @ self.output.T * (active > 0)
        at_bags = at_hidden @ self.hidden[inputs.numbers.shape[1] :].T
        return [
            inputs.bags.T @ (at_bags.reshape(-1, self.embeddings.shape[1]) * kept),
            below.T @ at_hidden, at_hidden.sum(axis=0), active.T @ at_output, at_output.sum(axis=0),
        ]  # fmt: skip

    def _forward(self, inputs: Inputs, kept: Floats | float = 1.0) -> tuple[Floats, Floats, Floats]:
        sums = inputs.bags @ self.embeddings * kept
        below = np.hstack((inputs.numbers, sums.reshape(len(inputs), -1)))
        active = np.maximum(below @ self.hidden + self.hidden_bias, 0)
        return below, active, active @ self.output + self.output_bias


def train_network(train: Examples, dev: Examples, classes: int, seed: int) -> Network:
    """AdamW, with whole bags dropped out, until the loss on `dev` stops falling."""
    rng, inputs = np.random.default_rng(seed), train.inputs
    width = inputs.numbers.shape[1] + inputs.slots * EMBEDDING
    starts = (
        rng.normal(0, 0.1, (inputs.bags.shape[1], EMBEDDING)),
        rng.normal(0, width**-0.5, (width, HIDDEN)), np.zeros(HIDDEN),
        rng.normal(0, HIDDEN**-0.5, (HIDDEN, classes)), np.zeros(classes),
    )  # fmt: skip
    parameters = [start.astype(np.float32) for start in starts]
    moments = [np.zeros((2, *p.shape), np.float32) for p in parameters]
    network = best = Network(*parameters)
    steps, losses = max(len(inputs) // BATCH, MIN_STEPS), []
    for done in range(MAX_ROUNDS):
        for step in range(done * steps + 1, (done + 1) * steps + 1):
            batch = train.take(rng.integers(len(inputs), size=BATCH))
            kept = (rng.random((BATCH * inputs.slots, 1)) >= DROPOUT).astype(np.float32)
            gradients = network.gradients(batch, kept / np.float32(1 - DROPOUT))
            for parameter, gradient, own in zip(parameters, gradients, moments, strict=True):
                _adam(parameter, gradient, own, step)
        losses.append(network.loss(dev))
        if (since := done - np.argmin(losses)) == 0:
            best = Network(*(parameter.copy() for parameter in parameters))
        elif since == PATIENCE:
            break
    return best


def _adam(parameter: Floats, gradient: Floats, moments: Floats, step: int) -> None:
    mean, square = moments
    # Without the tiny term, an unused embedding's mean decays into subnormals, which are slow.
    mean += 0.1 * (gradient + 1e-20 - mean)
    square += 0.001 * (gradient**2 - square)
    direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    parameter -= RATE * (direction + DECAY * parameter)
