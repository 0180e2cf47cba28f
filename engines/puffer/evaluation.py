"""Scores a policy on episodes that training never sees."""

from __future__ import annotations

import copy
import importlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.distributions import Normal

from engines.common.interfaces import Agent
from engines.common.torch_setup import has_kernels, own_torch_random_numbers
from engines.gym import evaluation as gym_evaluation
from engines.gym.constants import INFO_PREFIX, SUCCESS
from engines.puffer import compat
from engines.puffer.environments import make_native
from engines.puffer.envs import native_env
from engines.puffer.policy import is_perceptron, is_recurrent
from engines.runtime import Job, JobError
from engines.scores import by_episode, summarise

Actor = Callable[[NDArray[Any]], NDArray[Any]]
# With only logs to read, evaluation waits at most this many steps for every agent to finish once.
MAX_WAIT_STEPS = 2048


def evaluate_policy(job: Job, policy: Any, device: str, seed: int, episodes: int) -> dict[str, Any]:
    """The evaluation document. Training's random numbers are left as they were."""
    if is_perceptron(policy) and policy.is_continuous and has_kernels(job.config["train"], device):
        from engines.puffer.compiled import CompiledPolicy

        policy = CompiledPolicy(copy.deepcopy(policy))
    with own_torch_random_numbers(seed), torch.no_grad():
        env = _make_eval_env(job.config, episodes)
        try:
            play = _one_episode_each if hasattr(env, "outcomes") else _read_logs
            samples, played = play(job, env, _actor(job.config, policy, env, device), seed, episodes)
        finally:
            env.close()
    verbose = play is _one_episode_each and job.arguments.get("verbose", False)
    samples = with_aliases(samples, job.config["metrics"])
    return with_objective(job, summarise(samples, played) | by_episode(samples, verbose))


def score_on_gymnasium(
    job: Job, agent_for: Callable[[Any], Agent], seed: int, episodes: int
) -> dict[str, Any]:
    with own_torch_random_numbers(seed):
        document = gym_evaluation.score(job, agent_for, seed, episodes)
    aliased = {part: with_aliases(document[part], job.config["metrics"]) for part in ("metrics", "intervals")}
    # A poor policy may never get as far as what the environment reports in `info`.
    metric = job.objective and job.config["metrics"].get(job.objective.metric, job.objective.metric)
    from_info = metric and (metric == SUCCESS or metric.startswith(INFO_PREFIX))
    return document | aliased if from_info else with_objective(job, document | aliased)


def with_objective(job: Job, document: dict[str, Any]) -> dict[str, Any]:
    if job.objective and job.objective.metric not in document["metrics"]:
        raise JobError(
            f"objective {job.objective.metric!r} is not among the metrics of {job.config['env_name']} "
            f"({', '.join(sorted(document['metrics'])) or 'none'}); name one of them, or raise eval.max_steps"
        )
    return document


def with_aliases(metrics: dict[str, Any], aliases: dict[str, str]) -> dict[str, Any]:
    return metrics | {alias: metrics[name] for alias, name in aliases.items() if name in metrics}


def _make_eval_env(config: dict[str, Any], episodes: int) -> Any:
    name, options = config["env_name"], {**config["env"], **config["eval"]["env"]}
    if native := native_env(name):
        options = native.evaluation_options(options, episodes)
    return make_native(config, options)


def _actor(config: dict[str, Any], policy: Any, env: Any, device: str) -> Actor:
    sample = importlib.import_module("pufferlib.pytorch").sample_logits
    space, deterministic = env.single_action_space, config["eval"]["deterministic"]
    state: dict[str, Any] = {}
    if is_recurrent(config):
        for name in ("lstm_h", "lstm_c"):
            state[name] = torch.zeros(env.num_agents, policy.hidden_size, device=device)

    def act(observations: NDArray[Any]) -> NDArray[Any]:
        logits, _ = policy.forward_eval(torch.as_tensor(observations).to(device), state)
        # Sampled on the CPU, because only the CPU generator is forked for evaluation.
        if isinstance(logits, Normal):
            mean = logits.loc.cpu()
            action = mean if deterministic else mean + logits.scale.cpu() * torch.randn_like(mean)
            return np.asarray(np.clip(action.numpy(), space.low, space.high))
        branches = [part.cpu() for part in ([logits] if isinstance(logits, torch.Tensor) else logits)]
        chosen = [part.argmax(1) if deterministic else sample(part)[0] for part in branches]
        return torch.stack(chosen, 1).numpy().astype(np.int32).reshape(env.num_agents, *space.shape)

    return act


def _steps(job: Job, env: Any, act: Actor, seed: int) -> Iterator[list[dict[str, Any]]]:
    """Plays from a reset, yielding each step's logs."""
    env.reset(seed=seed)
    for _ in range(job.config["eval"]["max_steps"]):
        logs = env.reset()[1] if env.done else env.step(act(env.observations))[4]
        job.beat_or_abandon()
        yield logs if isinstance(logs, list) else [logs]


def _one_episode_each(job: Job, env: Any, act: Actor, seed: int, episodes: int) -> tuple[dict[str, Any], int]:
    rounds = np.random.SeedSequence(seed).generate_state(math.ceil(episodes / env.num_agents))
    outcomes = []
    for round_seed in rounds.tolist():
        first_outcomes, unfinished = np.zeros_like(env.outcomes), np.ones(env.num_agents, bool)
        for _ in _steps(job, env, act, round_seed):
            ended = unfinished & env.terminals
            first_outcomes[ended] = env.outcomes[ended]
            unfinished &= ~ended
            if not unfinished.any():
                break
        else:
            raise JobError(
                f"an episode outlasted eval.max_steps ({job.config['eval']['max_steps']:,}); "
                "raise that, or give the environment a time limit"
            )
        outcomes.append(first_outcomes)
    columns = np.concatenate(outcomes)[:episodes].T.tolist()
    return dict(zip(env.outcome_names, columns, strict=True)), episodes


def _read_logs(job: Job, env: Any, act: Actor, seed: int, episodes: int) -> tuple[dict[str, Any], int]:
    """For environments that only log averages. Each log is a sample; Ocean's `n` counts its episodes."""
    samples: dict[str, list[float]] = defaultdict(list)
    returns: list[float] = []
    running_returns, finished = np.zeros(env.num_agents), np.zeros(env.num_agents, bool)
    objective_name = job.objective and job.config["metrics"].get(job.objective.metric, job.objective.metric)
    played = 0
    for step, logs in enumerate(_steps(job, env, act, seed), 1):
        for name, value in numbers_in(logs):
            samples[name].append(value)
        ended = env.terminals | env.truncations
        running_returns += env.rewards
        returns += running_returns[ended].tolist()
        running_returns[ended] = 0
        finished |= ended
        played = int(sum(samples["n"])) if "n" in samples else len(returns)
        measured = (
            len(samples.get(objective_name or "", returns if objective_name == "mean_reward" else ())) >= 2
        )
        if played >= episodes and measured and (finished.all() or step >= MAX_WAIT_STEPS):
            break
    counts = samples.pop("n", [])
    weighted = {name: _reweighted(values, counts) for name, values in samples.items()}
    return ({"mean_reward": returns} if returns else {}) | weighted, played


def _reweighted(means: list[float], counts: list[float]) -> list[float]:
    """Rescales per-log means so that their plain mean and variance match the episode-weighted estimate."""
    if len(means) != len(counts) or len(set(counts)) < 2:
        return means
    overall = np.average(means, weights=counts)
    return list((overall + (np.array(means) - overall) * counts / np.mean(counts)).tolist())


def numbers_in(logs: Iterable[dict[str, Any]]) -> Iterator[tuple[str, float]]:
    for log in logs:
        for name, value in compat.load().unroll_nested_dict(log):
            if isinstance(value, (int, float, np.number, np.bool_)):
                yield name, float(value)
