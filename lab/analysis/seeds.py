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
from lab.store.run import FINISHED, Run

SEED, CODE, EARLIER = "train.seed", "code", "before resuming"
# These choose where a run is logged, and do not affect training.
TRACKER_KEYS = ("wandb", "wandb_project", "wandb_entity", "wandb_group", "tensorboard")
SIZED_KEYS = ("train.total_timesteps", "train.hold_steps")


class Training(Struct, array_like=True, gc=False):
    config: str
    """A digest of all that decides its result, but for the seed."""
    seed: str
    resumed: tuple[str, ...]
    """The unfinished runs that it went on from. One that finished is a result of its own."""


class Seeds(NamedTuple):
    """The ids of one config's runs."""

    seeds: list[str]
    interrupted: list[str]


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
        ignored = (SEED, *SIZED_KEYS) if part.request.unsized else (SEED,)
        changed = {
            name: before.get(name)
            for name in sorted(before | after)
            if before.get(name) != after.get(name) and name not in ignored and not name.startswith("knobs.")
        }
        stages += [formatting.assignments(changed)] if changed else []
    return configs[-1] | ({EARLIER: ", then ".join(stages)} if stages else {})


def training_of(parts: list[Run], config: dict[str, Any]) -> Training:
    """`parts` are a run's `lineage.parts_of`, and `config` is their `with_history`."""
    rest = {name: value for name, value in config.items() if name != SEED}
    identity = json.dumps([rest, _start(parts[0], config)], sort_keys=True)
    seed = (config if len(parts) == 1 else settings_of(parts[0])).get(SEED)
    resumed = tuple(part.id for part in parts[:-1] if part.state != FINISHED)
    return Training(hashlib.sha256(identity.encode()).hexdigest()[:16], str(seed), resumed)


def _start(first: Run, config: dict[str, Any]) -> str | None:
    """The checkpoint that a training began from."""
    # If the first part was removed, the config still says whether it began afresh.
    fresh = first.request.finishing and config.get("autopilot.resume_mode") != "continue"
    return first.resume["checkpoint"] if first.resume and not fresh else None


def fold(trainings: Mapping[str, Training]) -> list[Seeds]:
    """Gathers runs, by id, into configs. A run that another resumed is part of that seed."""
    resumed = {earlier for training in trainings.values() for earlier in training.resumed}
    configs: dict[tuple[str, int], Seeds] = {}
    repeats: dict[tuple[str, str], int] = {}
    placed = set()
    for run_id, training in trainings.items():
        if run_id in resumed:
            continue
        # A repeated seed is not an independent sample, so it goes in a separate group.
        pair = training.config, training.seed
        repeat = repeats[pair] = repeats.get(pair, -1) + 1
        if (seeds := configs.get((training.config, repeat))) is None:
            seeds = configs[training.config, repeat] = Seeds([], [])
        seeds.seeds.append(run_id)
        for earlier in training.resumed:
            if earlier in trainings and earlier not in placed:
                placed.add(earlier)
                seeds.interrupted.append(earlier)
    return list(configs.values())
