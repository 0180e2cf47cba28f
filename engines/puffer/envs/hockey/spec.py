"""Hockey's settings and rules under PufferLib. Most are the same for every engine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from engines.hockey import spec as hockey
from engines.hockey.settings import HockeyEvaluation, Rink
from engines.host import Host
from engines.puffer.envs.spec import NativeSpec
from engines.puffer.settings import Mlp, PufferSettings
from engines.settings import setting, table
from engines.spec import Derived, Origin, Problem, Values


class PufferRink(Rink):
    gamma: float | None = setting(None, "The discount that shaping assumes", derived=True)


class HockeySettings(PufferSettings):
    env: PufferRink = table(PufferRink)
    eval: HockeyEvaluation = table(HockeyEvaluation)  # type: ignore[assignment]
    policy: Mlp = table(Mlp)


class HockeySpec(NativeSpec):
    def task(self, settings: Any) -> dict[str, Any]:
        return hockey.task(settings) | {"objective": [settings.objective, settings.goal]}

    def derive(self, settings: Any, host: Host) -> dict[str, Derived]:
        discount = {"env.gamma": Derived(settings.train.gamma, "the same as train.gamma")}
        return discount | hockey.derive(settings, host)

    def problems(self, settings: Any, origin: Origin[Any]) -> Iterator[Problem]:
        return hockey.problems(settings, origin)

    def for_evaluation(self, sets: Values) -> Values:
        return hockey.for_evaluation(sets)


SPEC = HockeySpec(
    HockeySettings,
    metrics=(*hockey.RATES, "mean_reward", "episode_length"),
    defaults={"objective": hockey.OBJECTIVE.metric, "tie_breaker": hockey.OBJECTIVE.tie_breaker},
    shape_keys=hockey.SHAPE_KEYS,
    packages=hockey.PACKAGES,
    watch_module=hockey.JOBS,
)
