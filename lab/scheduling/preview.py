"""What runs will be like, for a person to read before they are queued."""

from __future__ import annotations

from typing import Any

from engines.util.dotted_keys import flatten
from engines.util.files import read_object
from lab import formatting
from lab.scheduling.submit import TOTAL, Submission
from lab.scheduling.sweeps import SEED, Sweep
from lab.store import secrets
from lab.store.catalog import Catalog

HIDDEN = "(hidden)"


def shown(name: str, value: Any) -> str:
    """A setting as it goes on screen, which a secret does not."""
    return HIDDEN if secrets.in_config({name: value}) else formatting.setting(value)


def describe_settings(catalog: Catalog, submission: Submission) -> list[str]:
    """Where they come from, and how far it trains."""
    config, parent, resume = submission.config, submission.parent, submission.resume
    source = f"the baseline {config.recipe.name}"
    if parent:
        named = f" ({parent.name})" if parent.name else ""
        source = f"run {formatting.short_id(parent.id)}{named}, on {source}"
    total, length = config.values[TOTAL], "until it ends by itself"
    if submission.seconds:
        length = f"for about {formatting.duration(submission.seconds)}"
    elif total:
        done = (resume["step"] or 0) if submission.finishing and resume else 0
        left, sps = max(0, total - done), catalog.recent_sps(config.task)
        length = f"{left:,} steps more" + f", up to {total:,}" * bool(done)
        length += f", in about {formatting.duration(left / sps)}" if sps else ""
    return [f"settings: from {source}", f"trains: {length}"]


def describe_sweep(sweep: Sweep, first: Submission) -> list[str]:
    axes = {
        name: formatting.listed((shown(name, one) for one in values), 60)
        for name, values in sweep.grid.items()
    }
    if sweep.seeds > 1 and SEED not in axes:
        seed = first.config.values[SEED]
        axes[SEED] = f"{seed} to {seed + sweep.seeds - 1}"
    return [*(f"{name}: {values}" for name, values in axes.items()), f"group: {first.group}"]


def differences(catalog: Catalog, submission: Submission) -> list[list[str]]:
    """A heading, then a row for each key that is not as in the checkpoint's run or in the baseline."""
    config, resume = submission.config, submission.resume
    columns = {"baseline": config.baseline}
    trained = resume and resume["run"] and read_object(catalog.workspace.runs / resume["run"] / "config.json")
    if trained:
        columns["checkpoint's run"] = flatten(trained)
    rows = [["", *columns, "new run"]]
    for name, value in config.values.items():
        is_derived = name in config.derived and name not in config.recipe.sets
        if is_derived or name.startswith(("autopilot.resume_", "knobs")):
            continue
        before = [column.get(name) for column in columns.values()]
        if any(other != value for other in before):
            rows.append([name.removeprefix("train."), *(shown(name, one) for one in (*before, value))])
    return rows
