"""The built-in callbacks: evaluating, saving, stopping and showing progress."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import progress

from engines.mlx_baselines.common.env_util import as_vec_env
from engines.mlx_baselines.common.evaluation import evaluate_policy
from engines.mlx_baselines.common.hooks import (
    BaseCallback,
    CallbackList,
    ConvertCallback,
    EventCallback,
    MaybeCallback,
    Variables,
)
from engines.mlx_baselines.common.vec_env import VecEnv, sync_envs_normalization
from engines.mlx_baselines.common.vec_env.group import Env

__all__ = [
    "BaseCallback",
    "CallbackList",
    "CheckpointCallback",
    "ConvertCallback",
    "EvalCallback",
    "EventCallback",
    "EveryNTimesteps",
    "LogEveryNTimesteps",
    "MaybeCallback",
    "ProgressBarCallback",
    "StopTrainingOnMaxEpisodes",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
]


class CheckpointCallback(BaseCallback):
    """`save_freq` counts steps of the VecEnv. Despite their `.pkl` suffix, the files hold no pickle."""

    def __init__(
        self,
        save_freq: int,
        save_path: str | Path,
        name_prefix: str = "rl_model",
        save_replay_buffer: bool = False,
        save_vecnormalize: bool = False,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self.save_freq, self.save_path, self.name_prefix = save_freq, save_path, name_prefix
        self.save_replay_buffer, self.save_vecnormalize = save_replay_buffer, save_vecnormalize

    def _checkpoint_path(self, checkpoint_type: str = "", extension: str = "") -> str:
        name = f"{self.name_prefix}_{checkpoint_type}{self.num_timesteps}_steps.{extension}"
        return str(Path(self.save_path, name))

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq:
            return True
        self.model.save(path := self._checkpoint_path(extension="zip"))
        if self.save_replay_buffer and hasattr(self.model, "replay_buffer"):
            self.model.save_replay_buffer(self._checkpoint_path("replay_buffer_", "pkl"))
        if self.save_vecnormalize and (normaliser := self.model.get_vec_normalize_env()):
            normaliser.save(self._checkpoint_path("vecnormalize_", "pkl"))
        if self.verbose >= 2:
            print(f"Saved {path}")
        return True


class EvalCallback(EventCallback):
    """Evaluates every `eval_freq` steps of the VecEnv, and can keep the best model."""

    def __init__(
        self,
        eval_env: Env | VecEnv,
        callback_on_new_best: BaseCallback | None = None,
        callback_after_eval: BaseCallback | None = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10_000,
        log_path: str | Path | None = None,
        best_model_save_path: str | Path | None = None,
        deterministic: bool = True,
        render: bool = False,
        verbose: int = 1,
        warn: bool = True,
    ) -> None:
        super().__init__(callback_after_eval, verbose)
        self.eval_env = as_vec_env(eval_env, monitored=False)
        self.callback_on_new_best = callback_on_new_best
        self.n_eval_episodes, self.eval_freq = n_eval_episodes, eval_freq
        self.log_path = None if log_path is None else str(Path(log_path, "evaluations"))
        self.best_model_save_path = best_model_save_path
        self.deterministic, self.render, self.warn = deterministic, render, warn
        self.best_mean_reward = self.last_mean_reward = -math.inf
        self.evaluations_timesteps: list[int] = []
        self.evaluations_results: list[list[float]] = []
        self.evaluations_length: list[list[int]] = []
        self.evaluations_successes: list[list[bool]] = []

    def _children(self) -> Sequence[BaseCallback]:
        return [child for child in (self.callback_on_new_best, self.callback) if child]

    def _init_callback(self) -> None:
        # A mismatch shows now, rather than at the first evaluation.
        sync_envs_normalization(self.training_env, self.eval_env)

    def _on_step(self) -> bool:
        if self.eval_freq <= 0 or self.n_calls % self.eval_freq:
            return True
        self._evaluate()
        if self.last_mean_reward > self.best_mean_reward:
            self.best_mean_reward = self.last_mean_reward
            if self.best_model_save_path is not None:
                self.model.save(Path(self.best_model_save_path, "best_model"))
            if self.callback_on_new_best and not self.callback_on_new_best.on_step():
                return False
        return self._on_event()

    def _evaluate(self) -> None:
        successes = []

        def note_success(variables: Variables, _: Variables) -> None:
            if variables["done"] and variables["info"].get("is_success") is not None:
                successes.append(variables["info"]["is_success"])

        sync_envs_normalization(self.training_env, self.eval_env)
        arguments = self.n_eval_episodes, self.deterministic, self.render, note_success
        returns, lengths = evaluate_policy(
            self.model, self.eval_env, *arguments, return_episode_rewards=True, warn=self.warn
        )
        self.last_mean_reward = float(np.mean(returns))
        self.evaluations_timesteps.append(self.num_timesteps)
        self.evaluations_results.append(returns)
        self.evaluations_length.append(lengths)
        self.logger.record("eval/mean_reward", self.last_mean_reward)
        self.logger.record("eval/mean_ep_length", np.mean(lengths))
        if successes:
            self.evaluations_successes.append(successes)
            self.logger.record("eval/success_rate", np.mean(successes))
        if self.verbose:
            best = ", the best so far" if self.last_mean_reward > self.best_mean_reward else ""
            print(f"Step {self.num_timesteps}: return {np.mean(returns):.2f} +/- {np.std(returns):.2f}{best}")
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
        if self.log_path:
            self._write(Path(self.log_path))

    def _write(self, path: Path) -> None:
        tables: dict[str, Any] = {
            "timesteps": self.evaluations_timesteps,
            "results": self.evaluations_results,
            "ep_lengths": self.evaluations_length,
            "successes": self.evaluations_successes,
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **{name: table for name, table in tables.items() if table})


class _Stopper(BaseCallback):
    def _go_on_unless(self, finished: bool, reason: str) -> bool:
        if finished and self.verbose:
            print(f"Stopping at step {self.num_timesteps}: {reason}")
        return not finished

    @property
    def _best(self) -> float:
        if not hasattr(self.parent, "best_mean_reward"):
            raise ValueError(f"{type(self).__name__} judges evaluations; pass it to an EvalCallback")
        return float(self.parent.best_mean_reward)


class StopTrainingOnRewardThreshold(_Stopper):
    def __init__(self, reward_threshold: float, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.reward_threshold = reward_threshold

    def _on_step(self) -> bool:
        return self._go_on_unless(self._best >= self.reward_threshold, f"the mean return is {self._best:.2f}")


class StopTrainingOnNoModelImprovement(_Stopper):
    def __init__(self, max_no_improvement_evals: int, min_evals: int = 0, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_no_improvement_evals, self.min_evals = max_no_improvement_evals, min_evals
        self.last_best_mean_reward, self.no_improvement_evals = -math.inf, 0

    def _on_step(self) -> bool:
        stale = self.n_calls > self.min_evals and self._best <= self.last_best_mean_reward
        self.no_improvement_evals = count = self.no_improvement_evals + 1 if stale else 0
        self.last_best_mean_reward = self._best
        return self._go_on_unless(count > self.max_no_improvement_evals, f"no gain in {count} evaluations")


class StopTrainingOnMaxEpisodes(_Stopper):
    """`max_episodes` is for each environment, on average."""

    def __init__(self, max_episodes: int, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_episodes, self.n_episodes = max_episodes, 0

    def _on_step(self) -> bool:
        self.n_episodes += int(self.locals["dones"].sum())
        finished = self.n_episodes >= self.max_episodes * self.training_env.num_envs
        return self._go_on_unless(finished, f"{self.n_episodes} episodes are played")


class EveryNTimesteps(EventCallback):
    def __init__(self, n_steps: int, callback: BaseCallback) -> None:
        super().__init__(callback)
        self.n_steps, self.last_time_trigger = n_steps, 0

    def _on_step(self) -> bool:
        if self.num_timesteps < self.last_time_trigger + self.n_steps:
            return True
        self.last_time_trigger = self.num_timesteps
        return self._on_event()


class LogEveryNTimesteps(EveryNTimesteps):
    def __init__(self, n_steps: int) -> None:
        super().__init__(n_steps, ConvertCallback(self._log))

    def _log(self, *_: Variables) -> bool:
        self.model.dump_logs()
        return True


class ProgressBarCallback(BaseCallback):
    def _on_training_start(self) -> None:
        self._bar = progress.Progress(*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
        self._task = self._bar.add_task("", total=self.locals["total_timesteps"] - self.num_timesteps)
        self._bar.start()

    def _on_step(self) -> bool:
        self._bar.advance(self._task, self.training_env.num_envs)
        return True

    def _on_training_end(self) -> None:
        self.close()

    def close(self) -> None:
        """Stops the bar, which restores the terminal's cursor."""
        if hasattr(self, "_bar"):
            self._bar.stop()
