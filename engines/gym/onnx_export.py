"""The job behind `lab export --onnx`. The file is kept only if it acts as the policy does."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray
from torch import Tensor, nn

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Agent
from engines.common.policy_files import job_hook
from engines.gym.constants import PLACEHOLDER_BOUND, action_repeat
from engines.gym.predictor import Predictor
from engines.gym.saved_spaces import SIMPLE
from engines.runtime import Job, JobError, use_threads
from engines.util.files import atomic_write

CHECKED_ROWS, CHECKED_STEPS = 128, 4
TOLERANCE = 1e-3
# Rounding may tip a choice between two that are all but equally good.
MAX_TIPPED_SHARE = 0.01


class Exported(nn.Module):
    """A policy with a memory holds its own actions, as `Predictor` does. One without is asked less often."""

    def __init__(self, agent: Agent, repeat: int) -> None:
        super().__init__()
        self.acting, self.size, self.repeat = agent.graph(), agent.state_size, repeat

    def forward(self, inputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, Tensor]:
        if not self.size:
            return self.acting(inputs, torch.zeros(0))[0]  # type: ignore[no-any-return]
        *observation, state = inputs
        actions, following = self.acting(observation, state[:, : self.size])
        if self.repeat == 1:
            return actions, following
        steps_left = state[:, self.size, None]
        held = actions.reshape(actions.shape[0], -1).float()
        decided = torch.cat([following, torch.full_like(steps_left, self.repeat), held], 1)
        state = (
            torch.where(steps_left > 0, state, decided) - (torch.arange(state.shape[1]) == self.size).float()
        )
        return state[:, self.size + 1 :].reshape(actions.shape).to(actions.dtype), state


def export(job: Job) -> dict[str, Any]:
    use_threads(1)
    config, repeat = job.config, action_repeat(job.config)
    agent = job_hook(config, "load_agent")(Checkpoint.read(Path(job.arguments["checkpoint"])), config)
    policy = Predictor(agent, repeat if agent.state_size else 1)
    observations = _observations(agent.observation_space)
    example = _feed(policy, observations, None)
    outputs = ["action", "next_state"] if agent.state_size else ["action"]
    model = _convert(Exported(agent, repeat).eval(), example, outputs)
    onnx.helper.set_model_props(model, {"env_name": config["env_name"], "action_repeat": str(repeat)})
    with atomic_write(Path(job.arguments["path"])) as scratch:
        scratch.write_bytes(model.SerializeToString())
        difference = _check(onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"]), policy)
    return {
        "inputs": {name: ["batch", *part.shape[1:], str(part.dtype)] for name, part in example.items()},
        "outputs": outputs,
        "hold_for": 1 if agent.state_size else repeat,
        "checked": CHECKED_ROWS * CHECKED_STEPS,
        "difference": difference,
    }


def _convert(module: nn.Module, example: dict[str, NDArray[Any]], outputs: list[str]) -> onnx.ModelProto:
    # The exporter warns of operators and packages that this graph does not use.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    tensors, batch = [torch.from_numpy(part) for part in example.values()], torch.export.Dim("batch")
    program: Any = torch.onnx.export(
        module,
        (tensors,),
        input_names=list(example),
        output_names=outputs,
        dynamic_shapes=([{0: batch} for _ in tensors],),
        dynamo=True,
        verbose=False,
    )
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _check(session: Any, policy: Predictor) -> float:
    """The largest relative difference among the rows that agree."""
    state, differences = None, []
    for _ in range(CHECKED_STEPS):
        observations = _observations(policy.observation_space)
        results = session.run(None, _feed(policy, observations, state))
        actions, state = policy.predict(observations, state)
        pairs = zip(results, (actions, state), strict=False)
        differences.append(np.max([_relative_difference(*pair) for pair in pairs], 0))
    rows = np.concatenate(differences)
    agree = rows <= TOLERANCE
    if agree.mean() < 1 - MAX_TIPPED_SHARE:
        raise JobError(
            f"the ONNX model differs from the policy on {np.sum(~agree)} of {len(rows)} observations, "
            "so it was not written; use lab.load_policy, or upgrade onnxscript and onnxruntime"
        )
    return float(rows[agree].max())


def _relative_difference(got: NDArray[Any], wanted: Any) -> Any:
    """For each row."""
    wanted = wanted.astype(float)
    return np.abs(got - wanted).reshape(CHECKED_ROWS, -1).max(1) / (np.abs(wanted).max() or 1)


def _feed(policy: Predictor, observations: Any, state: Any) -> dict[str, NDArray[Any]]:
    feed = dict(_inputs("observation", policy.observation_space, observations))
    if (following := policy.predict(observations)[1]) is not None:
        feed["state"] = np.zeros_like(following) if state is None else state
    return feed


def _inputs(name: str, space: Any, batch: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """An input for each leaf of the space: float32, bytes, or int64."""
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _inputs(f"{name}.{key}", part, batch[key])
    elif not isinstance(space, SIMPLE):
        raise JobError(f"ONNX has no input for a {type(space).__name__}; use lab.load_policy")
    elif batch.dtype.kind == "f":
        yield name, batch.astype(np.float32)
    else:
        yield name, batch if batch.dtype == np.uint8 else batch.astype(np.int64)


def _observations(space: Any) -> Any:
    rows = [_sample(space) for _ in range(CHECKED_ROWS)]
    batch: Any = create_empty_array(space, CHECKED_ROWS)
    return concatenate(space, rows, batch)


def _sample(space: Any) -> Any:
    """Numbers of many sizes, since a Box's bounds often say nothing of those that occur."""
    if isinstance(space, spaces.Dict):
        return {key: _sample(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_sample, space))
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        return space.sample()
    low, high = (np.clip(bound, -PLACEHOLDER_BOUND, PLACEHOLDER_BOUND) for bound in (space.low, space.high))
    unbounded = np.random.normal(0, 10 ** np.random.uniform(-2, 1), space.shape).clip(low, high)
    drawn = np.where(high - low < PLACEHOLDER_BOUND, np.random.uniform(low, high), unbounded)
    return drawn.astype(np.float32)
