"""What the spec of any engine says about a hockey run."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.policy_files import config_of
from engines.hockey.player_names import (
    BUILT_IN,
    HOCKEY,
    MIXED,
    RATING,
    SELF,
    SELF_RATING,
    locate_player,
    opponents_in,
    require_hockey,
    short_name,
)
from engines.host import Host
from engines.scores import Objective
from engines.spec import Derived, Finding, Origin, Problem, Values
from engines.util.dotted_keys import flatten

OBJECTIVE = Objective("win_rate", tie_breaker="mean_reward")
JOBS = "engines.hockey.jobs"
PACKAGES = ("numba",)
RATES = ("win_rate", "draw_rate", "loss_rate")
SHAPE_KEYS = ("env.keep_mode", "env.derived_inputs")
PLAYER_OVERRIDES = ("action_repeat", "lookahead")
TRAINING_ONLY = ("env.num_envs", "env.pbrs_*", "env.closeness_scale", "selfplay.*", "eval.also_official")
EVALUATION_KEYS = {f"env.{name}": f"eval.{name}" for name in ("opponent", "backend", *PLAYER_OVERRIDES)}
# The keys that name players, and the words that each takes besides.
PLAYER_KEYS = {"env.opponent": (MIXED, SELF), "eval.opponent": (MIXED, SELF), "selfplay.players": ()}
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


def defaults(values: Values) -> Values:
    """Where the score cannot tell which of a self-play run's checkpoints is the stronger, the last stays."""
    plays_itself = str(values.get("env.opponent")).strip() == SELF
    named = re.findall(r"[\w./:~-]+", str(values.get("eval.opponent", MIXED)).lower())
    ranks = not set(named) <= {*BUILT_IN, MIXED, SELF}
    return {"autopilot.save_strategy": "latest"} if plays_itself and not ranks else {}


def objective(settings: Any) -> Objective:
    return replace(OBJECTIVE, metric=RATING) if isinstance(settings.eval.opponent, list) else OBJECTIVE


def headline(settings: Any) -> list[str]:
    """What comes next after the objective. A name with `eval/` is charted before those of training."""
    panel = [f"eval/{RATING}"] if isinstance(settings.eval.opponent, list) else []
    return panel + ([f"eval/{SELF_RATING}", SELF_RATING] if settings.env.opponent == SELF else [])


def task(settings: Any) -> dict[str, Any]:
    scoring = settings.eval.model_dump(include={"final_episodes", "seed", "backend", "alternate"})
    game, opponent = settings.env.model_dump(include={"mode", "keep_mode"}), settings.eval.opponent
    is_panel = isinstance(opponent, list)
    scoring["opponent"] = (
        sorted(map(short_name, opponents_in(opponent))) if is_panel else short_name(opponent)
    )
    overrides = settings.eval.model_dump(include={*PLAYER_OVERRIDES}, exclude_none=True)
    return {"env": game, "eval": scoring | overrides}


def as_eval_keys(sets: Values) -> dict[str, Any]:
    """Maps how the game is played to its `eval` keys."""
    return {EVALUATION_KEYS.get(name, name): value for name, value in sets.items()}


def for_evaluation(sets: Values) -> Values:
    """Also drops the training opponents: they may be gone."""
    return as_eval_keys(sets) | {"env.opponent": MIXED, "selfplay.players": []}


def _locate(key: str, given: str | list[str], host: Host) -> str | list[str]:
    """Each run as its checkpoint. Raises LookupError."""
    if isinstance(given, list):
        return [name if name in PLAYER_KEYS[key] else locate_player(name, host) for name in given]
    try:
        return _locate(key, [given], host)[0]
    except LookupError:
        if key != "eval.opponent" or "," not in given:
            raise
    # Only now, since a path may have a comma.
    return _locate(key, [name.strip() for name in given.split(",") if name.strip()] or [""], host)


def _named_players(settings: Any) -> dict[str, str | list[str]]:
    return {key: given for key, given in flatten(settings.model_dump()).items() if key in PLAYER_KEYS}


def derive(settings: Any, host: Host) -> dict[str, Derived]:
    """A run that is named as an opponent is pinned to its checkpoint, so that `best` cannot drift."""
    derived = {}
    for key, given in _named_players(settings).items():
        with suppress(LookupError):
            if (located := _locate(key, given, host)) != given:
                meant = ", ".join(given) if isinstance(given, list) else given
                derived[key] = Derived(located, f"what {meant} means", pinned=True)
    return derived


def problems(settings: Any, origin: Origin[Any], looks_ahead: bool) -> Iterator[Problem]:
    for table in ("env", "eval"):
        if getattr(settings, table).lookahead and not looks_ahead:
            message = "this engine's critic is no guide to single moves; use 0, or td3 or minimax"
            yield Problem(f"{table}.lookahead", message, nearest=0)
    for key, given in _named_players(settings).items():
        try:
            for located in opponents_in(_locate(key, given, origin.host)):
                check_player(located)
        except (CheckpointError, LookupError) as error:
            yield Problem(key, str(error))
    for key, value in flatten(settings.model_dump()).items():
        if key.endswith(".backend") and value == "official" and not (origin.host.anywhere or has_official()):
            yield Problem(
                key, f"the hockey package is not installed; use fast, or {INSTALL_OFFICIAL}", nearest="fast"
            )
    for name in PLAYER_OVERRIDES:
        if getattr(settings.eval, name) is not None:
            message = "this changes the player that is scored, and not the one that is saved"
            yield Problem(f"eval.{name}", f"{message}; it is meant for `lab eval`", "warning")
    if opponents_in(settings.eval.opponent) == [SELF]:
        message = "a player is even with itself however strong it is, so this ranks nothing; name a panel"
        yield Problem("eval.opponent", message, "warning")
    if settings.env.opponent != SELF and settings.selfplay != origin.baseline.selfplay:
        yield Problem("env.opponent", "[selfplay] is ignored unless this is self", "warning")


def check_player(located: str) -> None:
    config = config_of(Checkpoint.read(Path(located))) if Path(located).is_absolute() else None
    if config:
        require_hockey(located, config["env_name"])
