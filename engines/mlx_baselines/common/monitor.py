"""Records each episode's return, length and time, in its last `info` and optionally in a CSV file."""

from __future__ import annotations

import csv
import importlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium

EXT = "monitor.csv"


class LoadMonitorResultsError(FileNotFoundError):
    pass


class EpisodeLog:
    def __init__(
        self, filename: str | Path | None, env_id: str | None, extras: Iterable[str], override: bool = True
    ) -> None:
        self.started = time.time()
        self._path = None if filename is None else Path(filename).absolute()
        if self._path is None:
            return
        if not self._path.name.endswith(EXT):
            is_folder = self._path.is_dir() or str(filename).endswith("/")
            self._path = self._path / EXT if is_folder else Path(f"{self._path}.{EXT}")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if override or not self._path.exists():
            header = json.dumps({"t_start": self.started, "env_id": str(env_id)})
            self._path.write_text(f"#{header}\n{','.join(['r', 'l', 't', *extras])}\n")

    def add(self, total: float, length: int, extras: dict[str, Any]) -> dict[str, Any]:
        episode = {"r": round(float(total), 6), "l": int(length), "t": round(time.time() - self.started, 6)}
        episode |= extras
        if self._path:
            with self._path.open("a", newline="") as file:
                csv.writer(file).writerow(episode.values())
        return episode


class Monitor(gymnasium.Wrapper[Any, Any, Any, Any]):
    EXT = EXT

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        filename: str | Path | None = None,
        allow_early_resets: bool = True,
        reset_keywords: tuple[str, ...] = (),
        info_keywords: tuple[str, ...] = (),
        override_existing: bool = True,
    ) -> None:
        super().__init__(env)
        env_id = env.spec.id if env.spec else None
        self._log = EpisodeLog(filename, env_id, (*reset_keywords, *info_keywords), override_existing)
        self.allow_early_resets = allow_early_resets
        self.reset_keywords, self.info_keywords = reset_keywords, info_keywords
        self.needs_reset = True
        self.total_steps = 0
        self.rewards: list[float] = []
        self.episode_returns: list[float] = []
        self.episode_lengths: list[int] = []
        self.episode_times: list[float] = []

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        if not (self.needs_reset or self.allow_early_resets):
            raise RuntimeError("the episode has not ended; give Monitor allow_early_resets=True")
        if missing := [key for key in self.reset_keywords if kwargs.get(key) is None]:
            raise ValueError(f"reset_keywords has {', '.join(missing)}; pass that to reset")
        self._reset_with = {key: kwargs[key] for key in self.reset_keywords}
        self.rewards, self.needs_reset = [], False
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self.needs_reset:
            raise RuntimeError("no episode is under way; call reset first")
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.rewards.append(float(reward))
        self.total_steps += 1
        if terminated or truncated:
            self.needs_reset = True
            extras = self._reset_with | {key: info[key] for key in self.info_keywords}
            info = {**info, "episode": self._log.add(sum(self.rewards), len(self.rewards), extras)}
            self.episode_returns.append(sum(self.rewards))
            self.episode_lengths.append(len(self.rewards))
            self.episode_times.append(info["episode"]["t"])
        return observation, reward, terminated, truncated, info

    def get_total_steps(self) -> int:
        return self.total_steps

    def get_episode_rewards(self) -> list[float]:
        return self.episode_returns

    def get_episode_lengths(self) -> list[int]:
        return self.episode_lengths

    def get_episode_times(self) -> list[float]:
        return self.episode_times


def get_monitor_files(path: str | Path) -> list[str]:
    return sorted(map(str, Path(path).glob(f"*{EXT}")))


def load_results(path: str | Path) -> Any:
    """The episodes of a folder's monitor files as a pandas table, in the order that they ended."""
    episodes: list[dict[str, Any]] = []
    starts = []
    for name in get_monitor_files(path):
        with Path(name).open(newline="") as file:
            starts.append(json.loads(file.readline()[1:])["t_start"])
            table = importlib.import_module("pandas").read_csv(file)
        episodes += table.assign(t=table.t + starts[-1]).reset_index().to_dict("records")
    if not starts:
        raise LoadMonitorResultsError(f"{path} has no *{EXT} file; give Monitor a filename there")
    rows = sorted(({**row, "t": row["t"] - min(starts)} for row in episodes), key=lambda row: row["t"])
    return importlib.import_module("pandas").DataFrame(
        rows, columns=None if rows else ["index", "r", "l", "t"]
    )
