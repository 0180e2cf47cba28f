"""Hockey's settings and rules under PufferLib. Most are the same for every engine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from engines.hockey import spec as hockey
from engines.hockey.player_names import RATING, SELF
from engines.hockey.settings import HockeyEvaluation, Rink, SelfPlay
from engines.host import Host
from engines.puffer.constants import backend_for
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
    selfplay: SelfPlay = table(SelfPlay)


class HockeySpec(NativeSpec):
    def task(self, settings: Any) -> dict[str, Any]:
        return hockey.task(settings) | {"objective": [settings.objective, settings.goal]}

    def derive(self, settings: Any, host: Host) -> dict[str, Derived]:
        derived = hockey.derive(settings, host)
        derived["env.gamma"] = Derived(settings.train.gamma, "the same as train.gamma")
        opponent = derived["eval.opponent"].value if "eval.opponent" in derived else settings.eval.opponent
        if isinstance(opponent, list) and settings.objective == hockey.OBJECTIVE.metric:
            derived["objective"] = Derived(RATING, "eval.opponent is a panel")
        return derived

    def defaults_for(self, values: Values) -> Values:
        return {**self.defaults, **hockey.defaults(values)}

    def headline(self, settings: Any) -> list[str]:
        return hockey.headline(settings)

    def problems(self, settings: Any, origin: Origin[Any]) -> Iterator[Problem]:
        yield from hockey.problems(settings, origin, looks_ahead=False)
        vec = settings.vec
        if settings.env.opponent == SELF and backend_for(vec.backend, vec.num_workers) != "Serial":
            message = "self-play shares one pool, in the trainer's process; use 1, with vec.backend auto"
            yield Problem("vec.num_workers", message, nearest=1)
        if RATING in (settings.objective, settings.tie_breaker) and not isinstance(
            settings.eval.opponent, list
        ):
            yield Problem("objective", f"only a panel gives a {RATING}; make eval.opponent a list of players")

    def for_evaluation(self, sets: Values) -> Values:
        return hockey.for_evaluation(sets)


SPEC = HockeySpec(
    HockeySettings,
    metrics=(*hockey.RATES, RATING, "mean_reward", "episode_length"),
    defaults={"objective": hockey.OBJECTIVE.metric, "tie_breaker": hockey.OBJECTIVE.tie_breaker},
    shape_keys=hockey.SHAPE_KEYS,
    packages=hockey.PACKAGES,
    training_only=hockey.TRAINING_ONLY,
    watch_module=hockey.JOBS,
)
