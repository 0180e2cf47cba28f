"""`lab export`."""

from __future__ import annotations

import sys
from pathlib import Path

from engines.util.files import user_path
from lab.analysis import csv_export, reported
from lab.cli import common
from lab.cli.common import RunNames, Task, Where
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.query.selection import select_some
from lab.scheduling import control
from lab.store.catalog import Catalog
from lab.store.run import Run

MAX_PANELS = 6


def export(
    *runs: RunNames,
    where: Where = None,
    csv: bool = False,
    plot: Path | None = None,
    metric: list[str] | None = None,
    onnx: Path | None = None,
    task: Task = None,
) -> None:
    """Write a policy as ONNX, or metrics as CSV or a figure.

    For example:

        lab export best --onnx policy.onnx
        lab export plain tuned --csv > metrics.csv
        lab export plain tuned --plot curves.pdf

    Parameters
    ----------
    csv
        Print one row for each value.
    plot
        Write a figure to this .png, .pdf or .svg file.
    metric
        Only this metric; repeat for more. The default is all for --csv, and the headline ones for --plot.
    onnx
        Write the policy of one run, or of a checkpoint's path, to this file.
    """
    if not (runs or where) or not (csv or plot or onnx):
        raise LabError(
            "name runs and a format, as in `lab export best --csv` or `lab export best --plot best.png`"
        )
    catalog = control.open_catalog(current_workspace())
    if onnx:
        if len(runs) != 1 or where:
            raise LabError("--onnx writes one policy; name one run, or a checkpoint's path")
        common.say(_onnx(catalog, runs[0], task, user_path(onnx)), as_json=csv)
        if not (csv or plot):
            return
    found = [
        catalog.run_of(entry) for entry in select_some(catalog, runs, where, task, "lab export best --csv")
    ]
    metrics = list(dict.fromkeys(metric or ()))
    if plot:
        _plot(found, metrics, common.figure_path(plot))
        common.say(f"wrote {plot}", as_json=csv)
    if csv:
        final = [f"final/{name}" for run in found if run.eval for name in run.eval["metrics"]]
        if wanted := [name for name in metrics if name not in final]:
            reported.require(wanted, [*reported.metric_names(found, wanted), *final])
        csv_export.write_csv(found, metrics, sys.stdout)


def _onnx(catalog: Catalog, target: str, task: str | None, path: Path) -> str:
    from lab.analysis.policies import export_onnx

    written = export_onnx(catalog, target, task, path)
    inputs = (
        f"{name} {kind} [{', '.join(map(str, shape))}]" for name, (*shape, kind) in written["inputs"].items()
    )
    lines = [
        f"wrote {path}: {', '.join(inputs)} in; {', '.join(written['outputs'])} out",
        "it acts as the policy does on {checked} observations, to within {difference:.0e}".format(**written),
    ]
    if written["hold_for"] > 1:
        lines.append(f"hold each action for {written['hold_for']} steps, as in training")
    return "\n".join(lines)


def _plot(runs: list[Run], metrics: list[str], path: Path) -> None:
    # Matplotlib is slow to load, and `lab --help` loads this module.
    from lab.analysis import curves, figures
    from lab.analysis.compare import Comparison

    names = reported.metric_names(runs, metrics)
    if not names:
        raise LabError(f"run {runs[0].id} has reported no metrics, so there is nothing to draw")
    reported.require(metrics, names)
    usual = [name for name in runs[0].headline_first(names) if name not in ("sps", "epoch")]
    metrics, comparison = metrics or (usual or names)[:MAX_PANELS], Comparison(runs)
    series = {run.id: curves.load(run, metrics) for group in comparison.groups for run in group.seeds}
    figures.save(path, comparison, series, metrics)
