"""The minimax engine's jobs."""

from __future__ import annotations

from typing import Any

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Agent, Config
from engines.common.torch_setup import preload_numba, read_tensors
from engines.hockey import evaluation
from engines.hockey.agent import LookaheadAgent
from engines.hockey.lookahead import Judge
from engines.minimax.network import ValueJudge, ValueNetwork
from engines.runtime import Job, use_threads


def load_judge(checkpoint: Checkpoint, config: Config) -> Judge:
    return ValueJudge(ValueNetwork.saved_in(read_tensors(checkpoint.path)))


def load_agent(checkpoint: Checkpoint, config: Config, env: Any = None) -> Agent:
    return LookaheadAgent(checkpoint, config)


def preload(job: Job) -> None:
    preload_numba()


def train(job: Job) -> None:
    from engines.minimax.training import Training

    Training(job).run()


def evaluate(job: Job) -> dict[str, Any]:
    use_threads(1)
    return evaluation.evaluate(job)
