"""Workspaces of many runs, copied from one that the lab queued, with ids and times that never change."""

import json
import math
import random
import shutil
from datetime import datetime, timedelta

from msgspec.structs import replace

from engines.util.dotted_keys import flatten, nest
from lab.store.catalog import read_run
from lab.store.labels import Labels

START = datetime(2026, 3, 14, 9)


class Copier:
    def __init__(self, template):
        """The template's own folder is removed."""
        self.run, self.made = template, 0
        self.files = {
            name: json.loads((template.dir / name).read_text()) for name in ("config.json", "recipe.json")
        }
        shutil.rmtree(template.dir)

    def add(self, sets=(), score=None, rows=(), group=None, tags=(), why="", log="", seconds=75, **fields):
        started, sets = START + timedelta(minutes=7 * self.made), dict(sets)
        self.made += 1
        folder = self.run.dir.with_name(f"{started:%Y-%m-%dT%H%M%S}Z")
        (folder / "attempts").mkdir(parents=True)
        config, recipe = flatten(self.files["config.json"]), self.files["recipe.json"]
        changes = {
            name: (config.get(name), value) for name, value in sets.items() if value != config.get(name)
        }
        asked = {name: fields.pop(name) for name in list(fields) if hasattr(self.run.request, name)}
        asked = {"total_steps": rows[-1]["step"] if rows else None} | asked
        run = replace(self.run, dir=folder, request=replace(self.run.request, changes=changes, **asked))
        run.progress = replace(run.progress, metrics={})
        run.created_at = run.started_at = f"{started.isoformat()}Z"
        run.ended_at = f"{(started + timedelta(seconds=seconds)).isoformat()}Z"
        run.eval = None
        if score is not None:
            metrics = {run.request.objective.metric: score, **fields.pop("final", {})}
            run.eval = {
                "episodes": 9,
                "metrics": metrics,
                "intervals": {},
                "source": fields.pop("source", "evaluation"),
            }
        for row in rows:
            run.progress.steps = row["step"]
            run.progress.metrics |= {name: row[name] for name in row if name not in ("step", "time")}
        for name, value in fields.items():
            setattr(run.progress if hasattr(run.progress, name) else run, name, value)
        written = {
            "run.json": json.dumps(run.to_record(), indent=2),
            "config.json": json.dumps(nest(config | sets), indent=2),
            "recipe.json": json.dumps(recipe | {"sets": recipe["sets"] | sets}),
            "metrics.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
            "train.log": log,
            "notes.txt": why,
        }
        for name, text in written.items():
            (folder / name).write_text(text)
        if group or tags:
            Labels(group=group, tags=tuple(tags)).save(folder)
        return read_run(folder)


def learning_curve(final, seed, steps=200_000, points=40):
    chance = random.Random(seed)
    return [
        {
            "step": steps * n // points,
            "time": 75 * n / points,
            "score": round(final * (1 - math.exp(-5 * n / points)) + chance.gauss(0, 0.02), 4),
            "loss": round(math.exp(-3 * n / points) + abs(chance.gauss(0, 0.03)), 4),
        }
        for n in range(1, points + 1)
    ]


def write_sweep(copier, seeds=3):
    """The group `rates`: three learning rates, of which the middle one is best. Then two runs by hand."""
    runs, chance = [], random.Random(0)
    for rate, final in ((0.001, 0.4), (0.01, 0.9), (0.1, 0.2)):
        for seed in range(1, seeds + 1):
            score = round(final + chance.gauss(0, 0.03), 3)
            sets, rows = {"train.lr": rate, "train.seed": seed}, learning_curve(score, len(runs))
            name, why = f"rates-{len(runs) + 1}", "Which rate learns?"
            runs.append(copier.add(sets, score, rows, group="rates", name=name, why=why))
    runs.append(copier.add({"train.lr": 0.9}, state="failed", reason="NaN loss at step 5,000", steps=5000))
    sets, rows = {"train.lr": 0.02, "train.pause": 0.5}, learning_curve(0.7, 99)
    log = "".join(f"step {row['step']} score {row['score']}\n" for row in rows)
    runs.append(copier.add(sets, 0.7, rows, tags=["keep"], name="paced", why="A pause may help.", log=log))
    return runs
