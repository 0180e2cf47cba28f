"""Which runs are seeds of one config."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from engines.util.dotted_keys import flatten
from engines.util.files import read_object
from lab import formatting
from lab.analysis import lineage
from lab.store.run import FINISHED, Run

SEED, CODE, EARLIER = "train.seed", "code", "before resuming"
# These choose where a run is logged, and do not affect training.
TRACKER_KEYS = ("wandb", "wandb_project", "wandb_entity", "wandb_group", "tensorboard")
SIZED_KEYS = ("train.total_timesteps", "train.hold_steps")
SCORING_KEYS = ("objective", "goal", "objective_window")
"""Unless a script is given these, they are guessed when its run finishes."""


class Training(Struct, array_like=True, gc=False):
    config: str
    """A digest of all that decides its result, but for the seed."""
    seed: str
    resumed: tuple[str, ...]
    """The unfinished runs that it went on from. One that finished is a result of its own."""
    broke_off: bool
    """It ended before it had a score."""
    unscored_config: str
    """The digest without the scoring keys."""
    awaits_objective: bool


class Seeds(NamedTuple):
    """The ids of one config's runs."""

    seeds: list[str]
    interrupted: list[str]
    """Those that one of the seeds resumed, or that broke off on a seed which was run again."""


def settings_of(run: Run) -> dict[str, Any]:
    """The settings that affect the result. Unset keys are dropped, to match releases that lacked them."""
    config = flatten(read_object(run.dir / "config.json") or {})
    config["snapshot"] = config.get("snapshot") or None
    return {
        name: value for name, value in config.items() if value not in (None, []) and name not in TRACKER_KEYS
    }


def with_history(parts: list[Run]) -> dict[str, Any]:
    """The last part's settings and code, and those of earlier parts where a resume changed them."""
    configs = [settings_of(part) | {CODE: part.provenance.code} for part in parts]
    stages = []
    if parts[0].request.finishing:  # the run that it resumed was removed, but it records what it changed
        changes = parts[0].request.changes.items()
        configs.insert(0, configs[0] | {name: old for name, (old, _) in changes if name not in TRACKER_KEYS})
        parts = [parts[0], *parts]
    for part, (before, after) in zip(parts, pairwise(configs), strict=False):
        # Steps that `--for` had yet to settle were never trained to.
        ignored: tuple[str, ...] = (SEED, *SIZED_KEYS) if part.request.unsized else (SEED,)
        ignored += SCORING_KEYS if part.request.objective is None else ()
        changed = {
            name: before.get(name)
            for name in sorted(before | after)
            if before.get(name) != after.get(name) and name not in ignored and not name.startswith("knobs.")
        }
        stages += [formatting.assignments(changed)] if changed else []
    return configs[-1] | ({EARLIER: ", then ".join(stages)} if stages else {})


def training_of(parts: list[Run], config: dict[str, Any]) -> Training:
    """`parts` are a run's `lineage.parts_of`, and `config` is their `with_history`."""
    run, start = parts[-1], _start(parts[0], config)

    def digest(*ignored: str) -> str:
        rest = {name: value for name, value in config.items() if name not in ignored}
        return hashlib.sha256(json.dumps([rest, start], sort_keys=True).encode()).hexdigest()[:16]

    return Training(
        config=(whole := digest(SEED)),
        seed=str((config if len(parts) == 1 else settings_of(parts[0])).get(SEED)),
        resumed=tuple(part.id for part in parts[:-1] if part.state != FINISHED),
        broke_off=not (run.active or run.state == FINISHED) and run.score is None,
        unscored_config=digest(SEED, *SCORING_KEYS) if config.keys() & SCORING_KEYS else whole,
        awaits_objective=run.request.objective is None,
    )


def training_of_run(run: Run) -> Training:
    parts = lineage.parts_of(run)
    return training_of(parts, with_history(parts))


def _start(first: Run, config: dict[str, Any]) -> str | None:
    """The checkpoint that a training began from."""
    # If the first part was removed, the config still says whether it began afresh.
    fresh = first.request.finishing and config.get("autopilot.resume_mode") != "continue"
    return first.resume["checkpoint"] if first.resume and not fresh else None


def fold(trainings: Mapping[str, Training]) -> list[Seeds]:
    """Gathers runs, by id, into configs. A run that another resumed is part of that seed."""
    resumed = {earlier for training in trainings.values() for earlier in training.resumed}
    guessed = {one.unscored_config: one.config for one in trainings.values() if not one.awaits_objective}
    tries = {
        run_id: (
            guessed.get(one.unscored_config, one.config) if one.awaits_objective else one.config,
            one.seed,
        )
        for run_id, one in trainings.items()
        if run_id not in resumed
    }
    whole = {seed for run_id, seed in tries.items() if not trainings[run_id].broke_off}
    last = {seed: run_id for run_id, seed in tries.items()}
    configs: dict[tuple[str, int], Seeds] = {}
    repeats: dict[tuple[str, str], int] = {}
    placed = set()
    for run_id, seed in tries.items():
        superseded = trainings[run_id].broke_off and (seed in whole or last[seed] != run_id)
        repeat = 0
        if not superseded:
            # A repeated seed is not an independent sample, so it goes in a separate group.
            repeat = repeats[seed] = repeats.get(seed, -1) + 1
        if (seeds := configs.get((seed[0], repeat))) is None:
            seeds = configs[seed[0], repeat] = Seeds([], [])
        (seeds.interrupted if superseded else seeds.seeds).append(run_id)
        for earlier in trainings[run_id].resumed:
            if earlier in trainings and earlier not in placed:
                placed.add(earlier)
                seeds.interrupted.append(earlier)
    return list(configs.values())
