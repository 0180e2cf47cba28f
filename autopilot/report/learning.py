"""The learning curves of the two arms, each as the mean of its seeds and their range."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from autopilot.curves import FEWEST_EVALUATIONS
from autopilot.ledger import Arm
from autopilot.report.document import CAVEAT, CONTROL, FINALIST, NOTE, Block, Curve, Curves, Paragraph
from autopilot.report.evidence import Evidence
from lab import formatting
from lab.analysis import reach
from lab.analysis.bands import Band
from lab.analysis.compared_curves import COARSE_BUCKETS, MAX_SEEDS
from lab.analysis.curves import Follower
from lab.analysis.series import COUNT, HIGH, LOW, STEP, TOTAL, Series
from lab.store.run import Run


@dataclass(frozen=True)
class Learning:
    """For each arm, by its name, every seed's curves of the objective."""

    seeds: dict[str, list[dict[str, Series]]]
    evaluated: str
    metric: str | None
    """The one to chart."""

    @classmethod
    def read(cls, evidence: Evidence) -> Learning:
        evaluated = f"eval/{evidence.metric}"
        runs = {name: evidence.runs_of(arm)[:MAX_SEEDS] for name, arm in evidence.arms.items()}
        seeds = {name: [_read(run) for run in found] for name, found in runs.items()}
        every = [curves for found in seeds.values() for curves in found]
        first = next((run for found in runs.values() for run in found), None)
        names = {name for curves in every for name in curves}
        # A patch may have changed what training counts as reward.
        least = 2 if any(arm.patch for arm in evidence.arms.values()) else FEWEST_EVALUATIONS
        if every and all(evaluated in one and one[evaluated].buckets.shape[1] >= least for one in every):
            return cls(seeds, evaluated, evaluated)
        return cls(seeds, evaluated, reach.score_curve(first, names) if first else None)

    def of(self, arm: str, metric: str | None) -> list[Series]:
        return [curves[metric] for curves in self.seeds[arm] if metric and metric in curves]


def _read(run: Run) -> dict[str, Series]:
    metric = run.request.objective.metric if run.request.objective else ""
    follower = Follower(run, [metric, f"eval/{metric}", *run.request.headline[:1]], COARSE_BUCKETS)
    while follower.read_more():
        pass
    return {name: series for name, series in follower.series.items() if series.buckets[COUNT].any()}


def section(evidence: Evidence, learning: Learning) -> list[Block]:
    metric, by_time = learning.metric, evidence.ledger.target is not None
    seeds = {name: found for name in evidence.arms if (found := learning.of(name, metric))}
    by_time = by_time and all(one.along(time=True).size for found in seeds.values() for one in found)
    curves = [
        curve
        for name, found in seeds.items()
        if (curve := _curve(name, evidence.arms[name], found, by_time)).x
    ]
    if not curves:
        if any(learning.seeds.values()):
            text = f"These runs reported no {evidence.metric} while they trained."
            if evidence.ledger.target is not None:
                text += " So a time to the target is that of a whole run, with its start-up and scoring."
            return [Paragraph(text)]
        return (
            [Paragraph("There are none: the arms' runs have no score, or were removed.")]
            if evidence.ranked
            else []
        )
    source = "Evaluations during training" if metric == learning.evaluated else "As reported during training"
    text = f"{source}, so the ends need not equal the final scores."
    if any(len(found) > 1 for found in seeds.values()):
        text += " A line is the mean of an arm's seeds, and its band runs from the lowest to the highest."
    blocks: list[Block] = [
        Curves(f"{metric} by {'training time' if by_time else 'steps'}", curves, by_time),
        Paragraph(text, NOTE),
    ]
    if metric != learning.evaluated and any(arm.patch for arm in evidence.arms.values()):
        doubt = "The patch may have changed what training counts as reward, so only the final scores compare."
        blocks.append(Paragraph(doubt, CAVEAT))
    return blocks


def _curve(name: str, arm: Arm, seeds: Sequence[Series], by_time: bool) -> Curve:
    total = max(len(seeds), len(arm.scores) + arm.missing)
    label = f"{name} ({f'{len(seeds)} of ' * (len(seeds) < total)}{formatting.counted(total, 'seed')})"
    points = Band(seeds, finished=True).along(by_time)[[STEP, TOTAL, LOW, HIGH]]
    return Curve(label, CONTROL if name == "baseline" else FINALIST, *points.tolist())
