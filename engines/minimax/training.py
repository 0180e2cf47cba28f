"""The training loop: play a round of steps, learn from it, report, evaluate, save."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch

from engines.checkpoints import Checkpoint, Writers
from engines.common.interfaces import Weights
from engines.common.torch_setup import read_tensors, write_policy
from engines.common.worker import Worker
from engines.hockey.evaluation import score_in_training
from engines.hockey.players import Player, looking_ahead
from engines.hockey.selfplay import PastSelves
from engines.minimax.learner import Learner
from engines.minimax.network import ValueJudge, ValueNetwork
from engines.minimax.selfplay import SelfPlay
from engines.minimax.settings import ROWS
from engines.offpolicy.constants import MAX_STEPS, STATE
from engines.offpolicy.schedule import STEADY_SHARE, lr_scale
from engines.runtime import Job, seed_everything, use_threads
from engines.settings import hidden_sizes
from engines.sizing import Sizes

HOLDS = ("weights", "optimiser", "step", "schedule")


class Training:
    """Games are played by the network from before the latest updates, so a second core changes no number."""

    def __init__(self, job: Job) -> None:
        self.job, self.settings, checkpoint = job, job.config["train"], job.checkpoint
        use_threads(1)
        torch.set_flush_denormal(True)
        self.step = (checkpoint.step or 0) if checkpoint and job.restores("step") else 0
        seed = job.seed_after(checkpoint.step or 0) if checkpoint else self.settings["seed"]
        seed_everything(seed)
        self.network = ValueNetwork(hidden_sizes(job.config["value"]))
        self.games = SelfPlay(self.network, self.settings, seed)
        self.learner = Learner(self.network, self.settings, seed + 1)
        self.past = PastSelves(self._weights, self._player_of)
        self._worker = Worker((self.settings["threads"] or job.cores) > 1)
        if checkpoint:
            self._restore(checkpoint)
        job.publish(device="cpu")
        print(f"training hockey on cpu: {ROWS} games at once, {len(self.network.flat):,} parameters")

    def _weights(self) -> Weights:
        return {name: value.clone() for name, value in self.network.state_dict().items()}

    def _player_of(self, weights: Weights) -> Player:
        return looking_ahead(ValueJudge(ValueNetwork.saved_in(weights)), self.job.config["env"]["lookahead"])

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.network.load_state_dict(read_tensors(checkpoint.path))
        if self.job.restores("optimiser"):
            state = read_tensors(checkpoint.companion(STATE))
            self.learner.restore(state["learner"])
            self.past.versions = state["past"]
            self.past.resume_from(checkpoint)

    def run(self) -> None:
        job, worker, parameters = self.job, self._worker, self.network.flat.numpy()
        steps = ROWS * self.settings["horizon"]
        sizes = Sizes(steps, MAX_STEPS, steps, STEADY_SHARE)
        acting = worker.submit(parameters.copy)
        self.games.play(acting.result())  # compiles, while a silence is still expected
        job.begin(self.step)
        total = job.total_steps(self.step, sizes)
        while self.step < total and not job.stopping:
            features, targets = self.games.play(acting.result())
            acting = worker.submit(parameters.copy)
            scale = lr_scale(self.step / total, self.settings["final_lr_scale"])
            worker.submit(partial(self.learner.learn, features, targets, scale))
            job.warmed_up()
            self.step += steps
            total = job.total_steps(self.step, sizes)
            evaluating = self.step >= total or job.evaluation_due(self.step)
            if evaluating or self.step % self.settings["report_interval"] < steps:
                self._report()
            if evaluating:
                self._save(evaluating=True)
        if job.step != self.step:
            self._report()
        self._save(evaluating=job.owes_evaluation)

    def _report(self) -> None:
        self._worker.finish()
        self.job.report(self.step, self.games.metrics() | self.learner.metrics())

    def _save(self, evaluating: bool) -> None:
        job = self.job
        if not np.isfinite(self.network.flat.numpy()).all():
            job.diverged("the weights are no longer finite")
        writers: Writers = {
            ".pt": partial(write_policy, self._weights(), job.config),
            STATE: partial(torch.save, {"learner": self.learner.state(), "past": self.past.versions}),
        }
        if evaluating:
            job.save_then_evaluate(writers, HOLDS, self._evaluate)
        else:
            job.save(writers, HOLDS)

    def _evaluate(self) -> dict[str, float]:
        with self.job.warming_up():
            return score_in_training(self.job, self.past)
