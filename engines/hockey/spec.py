"""What the spec of any engine says about a hockey run."""

from __future__ import annotations

import importlib.machinery
import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.policy_files import config_of
from engines.hockey.player_names import HOCKEY, MIXED, SELF, locate_player, require_hockey, short_name
from engines.host import Host
from engines.scores import Objective
from engines.spec import Derived, Finding, Origin, Problem, Values

OBJECTIVE = Objective("win_rate", tie_breaker="mean_reward")
JOBS = "engines.hockey.jobs"
PACKAGES = ("numba",)
RATES = ("win_rate", "draw_rate", "loss_rate")
SHAPE_KEYS = ("env.keep_mode", "env.derived_inputs")
EVALUATION_KEYS = {"env.opponent": "eval.opponent", "env.backend": "eval.backend"}
INSTALL_OFFICIAL = "install github.com/martius-lab/hockey-env"


def has_official() -> bool:
    package = importlib.util.find_spec(HOCKEY)
    folders = list(package.submodule_search_locations or ()) if package else []
    return importlib.machinery.PathFinder.find_spec("hockey_env", folders) is not None


def diagnose() -> Finding:
    detail = (
        "installed"
        if has_official()
        else f"not installed, which is fine; to score in it too, {INSTALL_OFFICIAL}"
    )
    return Finding("official hockey game", detail)


def task(settings: Any) -> dict[str, Any]:
    scoring = settings.eval.model_dump(include={"final_episodes", "seed", "backend", "alternate"})
    game = settings.env.model_dump(include={"mode", "keep_mode"})
    return {"env": game, "eval": {**scoring, "opponent": short_name(settings.eval.opponent)}}


def for_evaluation(sets: Values) -> Values:
    """Maps the opponent and backend to their `eval` keys, and drops the training opponent: it may be gone."""
    return {EVALUATION_KEYS.get(name, name): value for name, value in sets.items()} | {"env.opponent": MIXED}


def _named_players(settings: Any) -> Iterator[tuple[str, str]]:
    if settings.env.opponent not in (MIXED, SELF):
        yield "env.opponent", settings.env.opponent
    if settings.eval.opponent != MIXED:
        yield "eval.opponent", settings.eval.opponent


def derive(settings: Any, host: Host) -> dict[str, Derived]:
    """A run that is named as an opponent is pinned to its checkpoint, so that `best` cannot drift."""
    derived = {}
    for key, name in _named_players(settings):
        with suppress(LookupError):
            if (located := locate_player(name, host)) != name:
                derived[key] = Derived(located, f"what {name} means", pinned=True)
    return derived


def problems(settings: Any, origin: Origin[Any]) -> Iterator[Problem]:
    for key, name in _named_players(settings):
        try:
            check_player(locate_player(name, origin.host))
        except (CheckpointError, LookupError) as error:
            yield Problem(key, str(error))
    for key, backend in (("env.backend", settings.env.backend), ("eval.backend", settings.eval.backend)):
        if backend == "official" and not origin.host.anywhere and not has_official():
            yield Problem(
                key, f"the hockey package is not installed; use fast, or {INSTALL_OFFICIAL}", nearest="fast"
            )
    selfplay = getattr(settings, "selfplay", None)
    if settings.env.opponent == SELF and selfplay is None:
        yield Problem("env.opponent", "this engine has no self-play; use mixed, or name a run", nearest=MIXED)
    elif settings.env.opponent != SELF and selfplay and selfplay != origin.baseline.selfplay:
        yield Problem("env.opponent", "[selfplay] is ignored unless this is self", "warning")


def check_player(located: str) -> None:
    config = config_of(Checkpoint.read(Path(located))) if Path(located).is_absolute() else None
    if config:
        require_hockey(located, config["env_name"])
