"""The champion's policy, config and patch: the files beside the report, and how to use them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from autopilot import editing
from autopilot.ledger import Trial
from autopilot.report.document import CAVEAT, NOTE, Block, Code, Heading, Paragraph
from autopilot.report.evidence import Evidence
from autopilot.report.faults import guarded
from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.policy_files import config_of
from engines.util.files import atomic_write, write_json
from lab import formatting
from lab.cleanup.retention import CHAMPION_POLICY
from lab.store import checkpoint_fallback
from lab.store.run import Run
from lab.system import file_system

MAX_PATCH_LINES = 120


@dataclass(frozen=True)
class Policy:
    trial: Trial
    run: Run
    path: Path
    place: int
    """Among the champion's scored runs, from 1 for the best."""
    among: int


def choose_policy(evidence: Evidence) -> Policy | None:
    """From the run in the middle, or the worse of two: the best one's score would be partly luck."""
    scored = [trial for trial in evidence.verdict.champion.trials if trial.score is not None]
    scored.sort(key=lambda trial: -evidence.ledger.sign * (trial.score or 0))
    middle = len(scored) // 2
    for place in sorted(range(len(scored)), key=lambda place: (abs(place - middle), -place)):
        run = evidence.run(scored[place].run_id)
        if run and run.checkpoint:
            path = Path(os.path.normpath(run.dir / run.checkpoint))
            if path.exists() and not checkpoint_fallback.corruption(path):
                return Policy(scored[place], run, path, place + 1, len(scored))
    return None


def write_files(evidence: Evidence) -> list[str]:
    """Returns what could not be written, and why."""
    parts = {"config": _write_config, "patch": _write_patch, "policy": _link_policy}
    faults = {name: guarded(partial(write, evidence), str) for name, write in parts.items()}
    return [f"The champion's {name} was not saved: {fault}" for name, fault in faults.items() if fault]


def _write_config(evidence: Evidence) -> None:
    """A config that no longer resolves at all leaves none, rather than an earlier leader's."""
    evidence.config_file.unlink(missing_ok=True)
    if nested := evidence.validator.resolve(evidence.verdict.champion.changes).nested:
        write_json(evidence.config_file, nested)


def _write_patch(evidence: Evidence) -> None:
    evidence.patch_file.unlink(missing_ok=True)
    patch = evidence.verdict.champion.patch
    if patch and (source := editing.patch_file(evidence.campaign, patch)).is_file():
        with atomic_write(evidence.patch_file) as scratch:
            scratch.write_bytes(source.read_bytes())


def _link_policy(evidence: Evidence) -> None:
    """The link keeps `lab gc` and `lab rm` from taking the checkpoint."""
    folder = evidence.campaign.dir
    for stale in folder.glob(f"{CHAMPION_POLICY}*"):
        if stale.is_symlink():
            stale.unlink()
    if (policy := choose_policy(evidence)) and policy.path.is_relative_to(policy.run.dir):
        target = os.path.relpath(policy.path, folder)
        file_system.is_supported(lambda: _link_of(evidence, policy).symlink_to(target))


def _link_of(evidence: Evidence, policy: Policy) -> Path:
    return evidence.campaign.dir / f"{CHAMPION_POLICY}{policy.path.suffix}"


def commands(evidence: Evidence) -> list[str]:
    """The least that there is to say, for the terminal."""
    lines = []
    if evidence.patch_file.exists():
        lines.append(editing.apply_command(evidence.validator, evidence.patch_file))
    if evidence.config_file.exists() and evidence.verdict.champion.scores:
        lines.append(evidence.training_command("run"))
    return lines


def section(evidence: Evidence) -> list[Block]:
    verdict = evidence.verdict
    if not evidence.ranked and not verdict.champion.scores:
        return [Paragraph("There is no champion, since no run has a score.")]
    blocks: list[Block] = []
    if "leader" in evidence.arms:
        blocks.append(Paragraph("Without a test, the search's leader stands in for the champion."))
    elif not verdict.improved:
        blocks.append(Paragraph("The champion is the baseline."))
    if evidence.workspace_is_found:
        blocks.append(Paragraph(f"Run this report's commands in {evidence.campaign.folder}", NOTE))
    blocks += [Heading("Its policy"), *_policy(evidence), Heading("Its config"), *_config(evidence)]
    if verdict.champion.patch:
        blocks += [Heading("Its patch"), *_patch(evidence)]
    elif verdict.finalist and verdict.finalist.patch:
        file = editing.patch_file(evidence.campaign, verdict.finalist.patch)
        blocks.append(Paragraph(f"It changes no code. The finalist's patch, unconfirmed, is {file}", NOTE))
    return blocks


def _policy(evidence: Evidence) -> list[Block]:
    if (policy := choose_policy(evidence)) is None:
        if not evidence.runs_of(evidence.verdict.champion):
            return [
                Paragraph("There is none: its runs have no score, or were removed. Its config trains one.")
            ]
        return [Paragraph("There is none: none of its runs has a checkpoint that the lab knows of.")]
    run, engine, score = policy.run, evidence.validator.baseline.engine, formatting.number(policy.trial.score)
    text = f"The checkpoint of run {run.id}, with {evidence.metric} {score}"
    if policy.among == 1:
        text += ", from its only scored run."
        text += " It was picked for that score, so expect less." * ("leader" in evidence.arms)
    else:
        mean = formatting.number(evidence.verdict.champion.mean)
        text += f": number {policy.place} of its {policy.among} scored runs, whose mean is {mean}."
        if policy.place == policy.among // 2 + 1:
            text += " It is taken from the middle, since the best is partly luck."
        else:
            text += " Those nearer the middle have no checkpoint."
    blocks: list[Block] = [Paragraph(text), Code(str(policy.path), "text")]
    # An environment that cannot be watched is also one whose policy class the lab does not know.
    uses, loads = {}, _is_the_labs(policy.path) and engine.watch_module is not None
    if engine.evaluates:
        uses["score it on fresh episodes"] = evidence.command("eval", run.id)
    if engine.watch_module:
        uses["watch it, if its environment renders"] = evidence.command("watch", policy.path)
    if loads and engine.exports:
        uses["export it, with the onnx extra"] = evidence.command("export", run.id, "--onnx", "champion.onnx")
    if uses:
        blocks += [Paragraph(f"To {'; to '.join(uses)}:"), Code("\n".join(uses.values()))]
    if loads:
        where = "" if evidence.workspace_is_found else f", {str(evidence.validator.workspace.root)!r}"
        lines = ["import lab", f"policy = lab.load_policy({run.id!r}{where})"]
        blocks.append(Code("\n".join([*lines, "action, state = policy.predict(observation)"]), "python"))
    else:
        blocks.append(Paragraph("Load it with the code that saved it."))
    return [*blocks, _safety(evidence, policy)]


def _is_the_labs(path: Path) -> bool:
    try:
        return config_of(Checkpoint.read(path)) is not None
    except CheckpointError:
        return False


def _safety(evidence: Evidence, policy: Policy) -> Paragraph:
    if not policy.path.is_relative_to(policy.run.dir):
        return Paragraph("It lies outside its run's folder, where a later run may have replaced it.", CAVEAT)
    if (link := _link_of(evidence, policy)).is_symlink():
        return Paragraph(
            f"lab gc and lab rm keep it while {link.name}, beside this report, links to it.", NOTE
        )
    return Paragraph("Copy it to keep it, since lab gc may remove it.", CAVEAT)


def _config(evidence: Evidence) -> list[Block]:
    if not evidence.config_file.exists():
        return [Paragraph("It could not be written, as the baseline no longer takes its changes.", CAVEAT)]
    champion = evidence.verdict.champion
    first = ", once its patch is applied" * bool(champion.patch)
    blocks: list[Block] = [
        Paragraph(f"champion.json is the whole config. This trains it again{first}:"),
        Code(evidence.training_command("run")),
    ]
    if champion.patch and (runs := evidence.runs_of(champion)):
        text = "Then the patched code scores it too. This trains with the patch, and scores without it:"
        blocks += [Paragraph(text), Code(evidence.command("rerun", runs[-1].id))]
    return blocks


def _patch(evidence: Evidence) -> list[Block]:
    if not evidence.patch_file.exists():
        source = editing.patch_file(evidence.campaign, evidence.verdict.champion.patch or "")
        return [Paragraph(f"It changed code, but {source} is gone. Its config alone is not it.", CAVEAT)]
    lines = evidence.patch_file.read_text(encoding="utf-8", errors="replace").rstrip("\n").split("\n")
    blocks: list[Block] = [
        Paragraph("Your files are as you left them. Read champion.patch, and then apply it:"),
        Code(editing.apply_command(evidence.validator, evidence.patch_file)),
        Code("\n".join(lines[:MAX_PATCH_LINES]), "diff"),
    ]
    if (more := len(lines) - MAX_PATCH_LINES) > 0:
        blocks.append(Paragraph(f"The file has {formatting.counted(more, 'more line')}.", NOTE))
    return blocks
