"""The light half: what a config may say, and what a good run is."""

from collections.abc import Iterator
from typing import Any, Literal

from engines.checkpoints import Checkpoint, CheckpointError
from engines.scores import Objective
from engines.settings import Settings, Table, setting, table
from engines.spec import Engine, Origin, Problem, Restoration, Values


class Train(Table):
    total_timesteps: int = setting(50_000, "Steps to train for", 1, tunable=True)
    seed: int = setting(1, "Seeds the search and the episodes", 0, tunable=True)
    device: Literal["auto", "cpu"] = setting("auto", "It needs no GPU")
    population: int = setting(24, "Policies in a generation", 2, search=(8, 64))
    elite: int = setting(5, "The best of them, which the next is drawn around", 1, search=(2, 8))


class Evaluation(Table):
    interval: int = setting(10_000, "Steps between evaluations", 1)
    episodes: int = setting(5, "Episodes in each", 1)
    final_episodes: int = setting(30, "Episodes behind the run's score", 1)
    seed: int = setting(1_000_003, "Seeds evaluations in training; the score uses the next", 0)


class CemSettings(Settings):
    train: Train = table(Train)
    eval: Evaluation = table(Evaluation)


class CemEngine(Engine[CemSettings]):
    name = "cem"
    job_module = "lab_cem.job"

    @classmethod
    def model(cls, values: Values) -> type[CemSettings]:
        return CemSettings

    @property
    def objective(self) -> Objective:
        return Objective("mean_reward")

    def task(self) -> dict[str, Any]:
        return {"eval": self.settings.eval.model_dump(include={"final_episodes", "seed"})}

    def problems(self, origin: Origin[CemSettings]) -> Iterator[Problem]:
        train = self.settings.train
        if train.elite > train.population:
            message = f"{train.elite} is more than the population; use {train.population} or fewer"
            yield Problem("train.elite", message, nearest=train.population)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        trained = checkpoint.config or {}
        if (trained.get("engine"), trained.get("env_name")) != (self.name, self.settings.env_name):
            raise CheckpointError(f"{checkpoint.path} is of another engine or environment; name another")
        return Restoration(("weights", "step") if finishing else ("weights",))
