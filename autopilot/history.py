"""What a task's runs have taught, for a briefing: seeds folded, and of bounded length."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from autopilot.campaign import FINISHED as CAMPAIGN_FINISHED
from autopilot.campaign import read_campaigns
from autopilot.curves import PRUNED, ScoreCurve
from autopilot.ledger import SEED
from engines.scores import mean_interval
from engines.util.dotted_keys import flatten
from engines.util.files import read_object, to_json
from lab import formatting
from lab.analysis import lineage, seeds
from lab.config.resolve import Config
from lab.query.rows import LAST, Row, Rows
from lab.snapshots.store import CodeStore
from lab.store import secrets
from lab.store.catalog import Catalog
from lab.store.run import FAILED, FINISHED, STOPPED, Run

RECENT, BEST_CONFIGS, CAMPAIGNS, LOWEST, CAUSES, SETTINGS_PER_CAUSE = 15, 5, 3, 3, 6, 4
CURVE_POINTS, REMARKS, TEXT_CHARACTERS, CHANGES_CHARACTERS = 6, 3, 400, 600
NUMBER = re.compile(r"\d[\d.e+-]*")
Seeds = list[Row]


def clipped(text: str, limit: int = TEXT_CHARACTERS) -> str:
    """Someone's words, on one line and without secrets."""
    line = secrets.masked(formatting.one_line(text[: 10 * limit]))
    return line if len(line) <= limit else f"{line[:limit].rsplit(' ', 1)[0]} ..."


def describe_changes(changes: Mapping[str, Any]) -> str:
    """As JSON, unless there are too many."""
    hidden = secrets.in_config(changes)
    items = (clipped(to_json({name: value})[1:-1]) for name, value in changes.items() if name not in hidden)
    return f"{{{formatting.listed(items, CHANGES_CHARACTERS)}}}"


class History:
    def __init__(self, catalog: Catalog, baseline: Config) -> None:
        self.catalog, self.baseline = catalog, baseline
        # A command without an objective gets its task from the one that was guessed for it.
        guessed = (one.task for one in reversed(catalog.entries) if one.unguessed_task == baseline.task)
        self.task = baseline.task if baseline.engine.objective else next(guessed, baseline.task)
        env_name = baseline.engine.settings.env_name
        trained = [entry for entry in catalog.entries if entry.trains]
        self.entries = [entry for entry in trained if self.task in (entry.task, catalog.task_of(entry))] or [
            entry for entry in trained if entry.imported and entry.env_name == env_name
        ]
        rows = Rows(catalog) if self.entries else {}
        cancelled = {one.id for one in self.entries if one.state == STOPPED and not one.started_at}
        folded = seeds.fold(
            {one.id: rows[one.id].training for one in self.entries if one.id not in cancelled}
        )
        self.configs = [[rows[run_id] for run_id in config.seeds] for config in folded]
        # The repeats of a seed come later, as a config of their own, and would take its place twice.
        distinct: dict[str, Seeds] = {}
        for config in filter(_scores, self.configs):
            first = distinct.setdefault(config[0].training.config, config)
            distinct[config[0].training.config] = max(first, config, key=lambda one: len(_scores(one)))
        self.ranked = sorted(distinct.values(), key=_mean_rank, reverse=True)
        repeated = [config for config in self.ranked if len(_scores(config)) > 1][:1]
        self.best = self.ranked[:BEST_CONFIGS]
        self.best += [config for config in repeated if config not in self.best]

    def champions(self) -> str:
        lines = [line for config in self.best for line in self._describe(config)]
        if len(self.ranked) > len(self.best):
            lines.append(f"\nThese are the best of {len(self.ranked):,} configs with a score.")
        campaigns = read_campaigns(self.catalog.workspace)
        finished = [one for one in campaigns if one.task == self.task and one.state == CAMPAIGN_FINISHED]
        lines += ["\nThe champions of finished campaigns:\n"] * bool(finished)
        for campaign in finished[-CAMPAIGNS:]:
            verdict = campaign.verdict
            arm = verdict.champion
            score = formatting.with_interval(arm.mean, arm.interval) if arm.scores else "n/a"
            lines.append(
                f"- campaign {campaign.id}: {campaign.metric} {score} over {_seeds(len(arm.scores))}; "
                f"{verdict.summary}\n  changes to its baseline `{campaign.baseline}`: "
                + describe_changes(arm.changes)
                + _and_patch(arm.patch)
            )
        return "\n".join(lines).strip()

    def failures(self) -> str:
        """Settings that went wrong in the same way stand together, the latest cause last."""
        causes: dict[str, dict[str, Seeds]] = {}
        tried: dict[str, int] = {}
        rows = sorted((row for config in self.configs for row in config), key=_age)
        for row in rows:
            tried[row.training.config] = tried.get(row.training.config, 0) + (not row.entry.active)
            if cause := _failure(row):
                kind = NUMBER.sub("", cause)
                causes[kind] = causes.pop(kind, {})
                causes[kind].setdefault(row.training.config, []).append(row)
        lines = [f"- {len(causes) - CAUSES} earlier kinds of failure are left out"] * (len(causes) > CAUSES)
        for configs in list(causes.values())[-CAUSES:]:
            shown = list(configs.values())[-SETTINGS_PER_CAUSE:]
            alike = len({_failure(row) for failed in configs.values() for row in failed}) > 1
            lines.append(f"- {clipped(_failure(shown[-1][-1]) or '')}{' (or the like)' * alike}")
            for failed in shown:
                runs, last = tried[failed[0].training.config], failed[-1]
                share = f"{len(failed)} of {runs} runs, as " if runs > 1 else ""
                lines.append(f"  - {self._changes(last)} ({share}{last.id})")
                lines += [f"  {remark}" for remark in self._remarks(failed[-1:])]
            if len(configs) > len(shown):
                lines.append(f"  - and {len(configs) - len(shown):,} more configs")
        if lowest := [config for config in self.ranked[-LOWEST:] if config not in self.best]:
            lines.append("- the lowest scores")
            lines += [f"  - {self._changes(config[-1])}: {self._outcome(config)}" for config in lowest]
        return "\n".join(lines)

    def recent(self) -> str:
        lines = []
        for config in sorted(self.configs, key=lambda config: _age(config[-1]))[-RECENT:]:
            if config in self.best:
                lines.append(f"- {_title(config)}: among the best configs")
            else:
                lines += self._describe(config)
        return "\n".join(lines)

    def _describe(self, config: Seeds) -> list[str]:
        run = self._run(([row for row in config if row.entry.scored] or config)[-1])
        whose = f" of {run.id}" if len(config) > 1 else ""
        return [
            f"- {_title(config)}: {self._outcome(config)}",
            f"  changes: {self._changes(config[-1])}",
            *self._remarks(config),
            *_training(run, whose),
        ]

    def _run(self, row: Row) -> Run:
        return self.catalog.run_of(row.entry)

    def _outcome(self, config: Seeds) -> str:
        run, scores = self._run(config[-1]), _scores(config)
        if len(config) == 1:
            return "; ".join(filter(None, [run.state, run.describe_score(), clipped(run.reason or "")]))
        unscored = [row.entry.state for row in config if row.entry.score is None]
        parts = [f"{unscored.count(state)} {state} without a score" for state in dict.fromkeys(unscored)]
        if len(scores) > 1:
            metric = run.request.objective.metric if run.request.objective else "score"
            mean = formatting.with_interval(fmean(scores), mean_interval(scores))
            parts.insert(0, f"{metric} {mean}, the mean of {len(scores)} seeds")
        elif scores:
            scored = next(row for row in config if row.entry.score is not None)
            parts.insert(0, f"{self._run(scored).describe_score()} on 1 seed")
        return "; ".join(parts)

    def _changes(self, row: Row) -> str:
        values = flatten(read_object(row.runs_folder / row.id / "config.json") or {})
        # The program that wrote imported runs put the path of `autopilot.resume_from` beside it.
        ignored = (SEED, "load_model_path", *self.baseline.derived)
        changes = describe_changes(
            {
                name: value
                for name, value in values.items()
                if value != self.baseline.values.get(name)
                and name not in ignored
                and not name.startswith("knobs.")
            }
        )
        code = (
            CodeStore(self.catalog.workspace).manifest_of(self._run(row)) if values.get("editable") else None
        )
        return changes + _and_patch(code.patch if code else None)

    def _remarks(self, config: Seeds) -> list[str]:
        runs = [part for row in config for part in lineage.parts_of(self._run(row))]
        reasons = [*dict.fromkeys(filter(None, (run.why for run in runs)))]
        notes = sorted((note for run in runs for note in run.labels.notes), key=lambda note: note.time)
        texts = [*dict.fromkeys(note.text for note in notes)]
        return [
            *(f"  why: {clipped(why)}" for why in reasons[: REMARKS - 1]),
            *(f"  note: {clipped(text)}" for text in texts[-REMARKS:]),
        ]


def _and_patch(patch: str | None) -> str:
    return f" and patch {patch}" if patch else ""


def _age(row: Row) -> tuple[str, str]:
    return row.entry.created_at, row.id


def _scores(config: Seeds) -> list[float]:
    return [row.entry.score for row in config if row.entry.score is not None]


def _mean_rank(config: Seeds) -> list[float]:
    ranks = [row.entry.rank for row in config if row.entry.rank]
    return [sum(part) / len(part) for part in zip(*ranks, strict=True)]


def _seeds(count: int) -> str:
    return f"{count} seed{'s' * (count != 1)}"


def _title(config: Seeds) -> str:
    return formatting.listed((row.id for row in config), 70)


def _failure(row: Row) -> str | None:
    """A run that was lost, or stopped by hand, says nothing about its settings."""
    if row.entry.active:
        return None
    state, reason = row.entry.state, row.facts.reason or "no reason was recorded"
    if state == FAILED:
        return f"failed: {reason}"
    values = zip(row.shape.metrics, memoryview(row.facts.numbers).cast("d"), strict=True)
    if broken := [name for name, value in values if not math.isfinite(value) and name.startswith(LAST)]:
        return f"may have diverged: {broken[0].removeprefix(LAST)} was not finite at the end"
    if state == FINISHED and row.entry.score is None and row.facts.reason:
        return f"no score: {reason}"
    return PRUNED if reason.startswith(PRUNED) else None


def _training(run: Run, whose: str) -> Iterator[str]:
    if points := ScoreCurve(run).read():
        picked = dict.fromkeys(round(n * (len(points) - 1) / (CURVE_POINTS - 1)) for n in range(CURVE_POINTS))
        curve = (f"{formatting.count(points[n][0])}: {formatting.number(points[n][1])}" for n in picked)
        yield f"  curve{whose}: {', '.join(curve)}"
    metrics, usage = run.progress.metrics, run.progress.usage
    last = [f"{name} {formatting.number(metrics[name])}" for name in run.request.headline if name in metrics]
    last.append(f"SPS {formatting.count(usage.get('sps'))}")
    last += [f"{name.upper()} {usage[name]:.0f}%" for name in ("cpu", "gpu") if name in usage]
    if run.started_at or run.imported:
        yield f"  at the end: {clipped(', '.join(last))}"
    for alert in run.progress.alerts[:REMARKS]:
        yield f"  alert: {clipped(f'{alert.message}; {alert.remedy}')}"
