"""What the engine's spec asks of an environment that ships with the lab."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from engines.host import Host
from engines.puffer.settings import PufferSettings
from engines.spec import Derived, Origin, Problem, Values


@dataclass(frozen=True)
class NativeSpec:
    """Override the methods for an environment that has rules of its own."""

    settings: type[PufferSettings]
    metrics: tuple[str, ...]
    """The names of its outcomes, from which the objective is chosen."""
    defaults: Values = field(default_factory=dict)
    agent_keys: tuple[str, ...] = ("num_envs",)
    """The keys of `[env]` whose product is the number of agents."""
    shape_keys: tuple[str, ...] = ()
    """The keys that decide the shape of its observations or actions."""
    packages: tuple[str, ...] = ()
    """What it imports, beyond what the engine does."""
    training_only: tuple[str, ...] = ()
    """Patterns of its keys that no evaluation reads."""
    watch_module: str | None = None

    def task(self, settings: Any) -> dict[str, Any] | None:
        """What makes scores comparable. None means all of `[env]` but `num_envs`, and the evaluation."""
        return None

    def defaults_for(self, values: Values) -> Values:
        return self.defaults

    def headline(self, settings: Any) -> list[str]:
        """What comes next after the objective."""
        return []

    def derive(self, settings: Any, host: Host) -> dict[str, Derived]:
        return {}

    def problems(self, settings: Any, origin: Origin[Any]) -> Iterable[Problem]:
        return ()

    def for_evaluation(self, sets: Values) -> Values:
        return sets
