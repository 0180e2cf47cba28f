"""TD3 on a CPU: the same updates as kernels, which a second core can run while the games are played."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from engines.common.interfaces import Config, EnvBatch, Floats, State, Weights
from engines.common.perceptron import Perceptron, forward
from engines.common.worker import Worker
from engines.gym.normaliser import Normaliser
from engines.td3 import kernels
from engines.td3.learner import RETURN_SIZE, Td3
from engines.td3.networks import TrainableNetwork

MAX_UPDATES_IN_A_CALL = 64  # with the worker's queue, bounds the memory that their random numbers take
NO_NUMBERS = np.zeros(0, np.float32)


class CompiledTd3(Td3):
    """It acts with the actor from before the latest updates, so `spare_core` changes no number."""

    def __init__(
        self,
        config: Config,
        envs: EnvBatch,
        device: str,
        normaliser: Normaliser | None = None,
        spare_core: bool = False,
    ) -> None:
        super().__init__(config, envs, device, normaliser)
        self._model = self._describe(config["critic"]["activation"], envs.action_size)
        self._acting = Perceptron.of(self.actor.online.pairs, "relu", envs.count)
        self._worker = Worker(spare_core)
        self.replay.in_turn = self._worker.submit
        self._acting_weights = self._worker.submit(self._model.actor.online.copy)
        # Compiles now, while a silence is still expected.
        self._submit_updates(0, 1.0)
        self._worker.finish()

    def _describe(self, activation: str, actions: int) -> kernels.Model:
        train, critics = self.settings, self.critics.online
        rows, inputs, bins = train["batch_size"], critics.pairs[0][0].shape[1], len(critics.centres)
        first, second = (
            Perceptron.of(
                [(w[twin], b[twin]) for w, b in critics.pairs], activation, rows, row_per_output=False
            )
            for twin in (0, 1)
        )
        rules = kernels.Rules(
            **{name: train[name] for name in kernels.Rules._fields if name in train},
            clips_hard=train["q_clip_mode"] == "hard",
            clips_softly=train["q_clip_mode"] == "soft",
            takes_minimum=train["twin_target"] == "min",
            edges=critics.edges.numpy(),
            centres=critics.centres.numpy(),
        )
        shapes = [(rows, inputs)] * 2 + [(rows,)] * 4 + [(rows, bins)] * 3 + [(rows, actions)]
        return kernels.Model(
            Perceptron.of(self.actor.online.pairs, "relu", rows),
            (first, first._replace(layers=second.layers)),  # they take turns, so they share one's room
            _views(self.actor, (1, rows * actions)),
            _views(self.critics, (2, rows * bins)),
            rules,
            kernels.Room(*(np.zeros(shape, np.float32) for shape in shapes)),
            self.replay.rows.numpy(),
        )

    def _act(self, inputs: Floats) -> Floats:
        forward(self._acting, self._acting_weights.result(), np.require(inputs, np.float32, ["C", "W"]))
        return np.tanh(self._acting.outputs)

    def _make_updates(self, count: int, lr_scale: float) -> None:
        self._acting_weights = self._worker.submit(self._model.actor.online.copy)
        for done in range(0, count, MAX_UPDATES_IN_A_CALL):
            self._submit_updates(min(count - done, MAX_UPDATES_IN_A_CALL), lr_scale)

    def _submit_updates(self, count: int, lr_scale: float) -> None:
        shape, normaliser = self._model.room.actor_errors.shape, self._normaliser
        chosen, noise = torch.randint(max(1, len(self.replay)), (count, shape[0])), torch.randn(count, *shape)
        mean, std = normaliser.affine or (NO_NUMBERS, NO_NUMBERS)
        scaling = kernels.Scaling(mean, std, normaliser.reward_scale(RETURN_SIZE))
        arguments = self._model, chosen.numpy(), noise.numpy(), scaling, self.updates, lr_scale
        self._worker.submit(partial(kernels.update, *arguments))
        self.updates += count

    def metrics(self) -> dict[str, float]:
        self._worker.finish()
        rows = self.settings["batch_size"]
        sides = ("critic", "outputs", self._model.critics), ("actor", "raw", self._model.actor)
        for side, outputs, network in sides:
            if network.outputs.any():
                loss, norm = torch.from_numpy(network.latest)
                given = torch.from_numpy(network.outputs).unflatten(1, (rows, -1))
                self._last_update |= {f"{side}/loss": loss, f"{side}/grad_norm": norm, outputs: given}
        return super().metrics()

    def weights(self) -> Weights:
        self._worker.finish()
        return super().weights()

    def state(self) -> State:
        self._worker.finish()
        return super().state()

    def replay_state(self) -> State:
        self._worker.finish()
        return super().replay_state()

    def restore(self, weights: Weights, state: State | None, replay: State | None) -> None:
        super().restore(weights, state, replay)
        self._acting_weights = self._worker.submit(self._model.actor.online.copy)


def _views(network: TrainableNetwork[Any], outputs: tuple[int, int]) -> kernels.Trained:
    """Its outputs are all zero until it has been updated."""
    tensors = network.flat, network.flat_target, network.gradient, *network.moments, network.steps.view(1)
    latest = np.zeros(2, np.float32), np.zeros(outputs, np.float32)
    return kernels.Trained._make([*(tensor.numpy() for tensor in tensors), network.lr, *latest])
