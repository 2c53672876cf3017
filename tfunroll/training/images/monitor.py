"""Validation during training, and what TensorBoard shows."""

import numpy as np
import tensorflow as tf

from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import Identity
from tfunroll.risk.probes import divergence
from tfunroll.training.images.objective import Objective
from tfunroll.types import Array, Example


class Monitor:
    """Scores a network on fixed crops of the validation planes, with fixed noise."""

    def __init__(self, network: UnrolledNetwork, objective: Objective, example: Example) -> None:
        self.network = network
        self.objective = objective
        self.example = tf.nest.map_structure(tf.constant, example)
        self.measurement = self.example["measurement"]
        self.operator = objective.operator(self.example)
        self.phi = self.operator or Identity()

    def validate(self) -> dict[str, float]:
        """Show pictures, and return the scores. Those of risk are per sample of the measurement."""
        noisy, sigma = self.measurement, self.example["sigma"]
        iterates, dofs, losses = self._measure()
        dof = float(np.sum(dofs)) / np.size(noisy)
        predicted = self.phi.forward(iterates[-1])
        rss, variance = float(np.mean((predicted - noisy) ** 2)), float(np.mean(sigma**2))
        loss = float(np.mean(losses))
        scores = {"loss/validation": loss, "risk/rss": rss, "risk/dof": dof}
        if np.all(self.example.get("spectrum", 1) == 1):
            scores["risk/sure"] = rss - variance + 2 * variance * dof
        if "clean" in self.example:
            clean = self.example["clean"]
            mse = np.mean((iterates[-1] - clean) ** 2, axis=(1, 2, 3))
            scores["psnr"] = np.mean(10 * np.log10(255**2 / np.maximum(mse, 1e-4)))
            scores["risk/mse"] = np.mean((predicted - self.phi.forward(clean)) ** 2)
        for number, layer in enumerate(self.network.steps, 1):
            scores[f"alpha/{number}"] = float(layer.alpha)
        self._show(iterates)
        return scores

    def pictures(self) -> tuple[Array, ...]:
        """The clean crops, their first estimates and their results."""
        start, result = self.phi.start(self.measurement), self._measure()[0][-1]
        return tuple(map(np.asarray, (self.example["clean"], start, result)))

    @tf.function(autograph=False)
    def _measure(self) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]:
        iterates = []

        def predict(measurement: tf.Tensor) -> tf.Tensor:
            iterates.extend(self.objective.unroll(self.network, self.example, measurement, False))
            return self.phi.forward(iterates[-1])

        dofs = divergence(predict, self.measurement)
        return iterates, dofs, self.objective.loss(self.network, self.example, training=False)

    def _show(self, iterates: list[tf.Tensor]) -> None:
        noisy = self.phi.start(self.measurement)
        reference = np.asarray(self.example.get("clean", noisy))
        low, high = np.min(reference), np.max(reference)
        pictures = {"input": noisy} | {f"iteration {t}": x for t, x in enumerate(iterates, 1)}
        scale = 6 * self.example["sigma"][0] if self.operator is None else 100
        difference = (iterates[-1] - reference) / scale + 0.5
        for name, images in pictures.items():
            tf.summary.image(f"pictures/{name}", (images - low) / ((high - low) or 1))
        name = "error" if "clean" in self.example else "removed noise"
        tf.summary.image(f"pictures/{name}", difference)
