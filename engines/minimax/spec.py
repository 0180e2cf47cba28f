"""The minimax engine's spec."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common import requirements
from engines.common.policy_files import config_of
from engines.hockey import spec as hockey
from engines.hockey.player_names import SELF
from engines.host import Host
from engines.minimax.settings import ROWS, MinimaxSettings
from engines.offpolicy.constants import STATE
from engines.scores import Objective
from engines.settings import hidden_sizes
from engines.spec import Derived, Engine, Origin, Problem, Restoration, Values, is_training_only


class MinimaxEngine(Engine[MinimaxSettings]):
    name = "minimax"
    job_module = "engines.minimax.job"
    fits_a_time = True
    rules_in_words = (
        f"`train.batch_size` is a multiple of {ROWS}.",
        "`train.min_temperature` is at most `train.max_temperature`.",
    )

    @classmethod
    def model(cls, values: Values) -> type[MinimaxSettings]:
        return MinimaxSettings

    @classmethod
    def defaults(cls, values: Values, host: Host) -> Values:
        return hockey.defaults({**values, "env.opponent": SELF})

    @property
    def objective(self) -> Objective:
        return hockey.objective(self.settings)

    @property
    def headline(self) -> list[str]:
        return [self.objective.metric, *hockey.headline(self.settings), "stats/steps_per_goal", "value/loss"]

    @property
    def watch_module(self) -> str:
        return hockey.JOBS

    @property
    def exports(self) -> bool:
        return False

    def task(self) -> dict[str, Any]:
        return hockey.task(self.settings)

    def derive(self, origin: Origin[MinimaxSettings]) -> dict[str, Derived]:
        return hockey.derive(self.settings, origin.host)

    def problems(self, origin: Origin[MinimaxSettings]) -> Iterator[Problem]:
        train = self.settings.train
        if not origin.host.anywhere and (absent := requirements.missing("torch", *hockey.PACKAGES)):
            yield requirements.problem(absent)
        yield from hockey.problems(self.settings, origin, looks_ahead=True)
        if train.batch_size % ROWS:
            nearest = round(train.batch_size / ROWS) * ROWS
            yield Problem("train.batch_size", f"is no multiple of {ROWS}; use {nearest}", nearest=nearest)
        if train.min_temperature > train.max_temperature:
            message = f"is below train.min_temperature; use {train.min_temperature:g} or more"
            yield Problem("train.max_temperature", message, nearest=train.min_temperature)

    def for_evaluation(self, sets: Values) -> Values:
        return super().for_evaluation(hockey.as_eval_keys(sets))

    def ignores_in_evaluation(self, key: str) -> bool:
        return is_training_only(key, hockey.TRAINING_ONLY)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        path, config = checkpoint.path, config_of(checkpoint)
        if not config or config["engine"] != self.name:
            raise CheckpointError(f"{path} is damaged or not a {self.name} checkpoint; name another")
        was, now = hidden_sizes(config["value"]), hidden_sizes(self.settings.value.model_dump())
        if was != now:
            raise CheckpointError(f"{path} has value.hidden_size {was}, not {now}; set it to {was}")
        loses = {}
        if not checkpoint.companion(STATE).exists():
            loses["optimiser"] = "the policy file is all that there is"
        if not finishing:
            loses |= dict.fromkeys(("step", "schedule"), "a warm start begins its own")
        return Restoration(tuple(part for part in checkpoint.holds if part not in loses), loses)

    def sources(self, host: Host) -> list[Path]:
        root = Path(__file__).parents[1]
        folders = "envs", "gym", "hockey", "offpolicy"
        shared = [path for folder in folders for path in (root / folder).rglob("*.py")]
        return [*super().sources(host), *shared]
