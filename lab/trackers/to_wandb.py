"""A run in Weights & Biases. Without a login or a server it is recorded offline, to be sent later."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import wandb

from lab import formatting
from lab.store.run import FAILED, LOST, Run
from lab.system import processes

CONNECT_SECONDS = 30.0


class Sink:
    def __init__(self, run: Run) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.pop("WANDB_SERVICE", None)  # inherited from the process that queued the run
        self._step = run.progress.steps
        try:
            self._mirror = _open(run)
        except wandb.Error as error:
            if os.environ.get("WANDB_MODE") == "offline":
                raise
            run.say(f"warning: wandb is logged out or unreachable: {formatting.one_line(str(error))[:200]}")
            _restart_offline()
        if self._mirror.offline:
            folder = shlex.quote(str(Path(self._mirror.dir).parent))
            run.say(f"wandb records offline; `wandb sync {folder}` sends it")
        elif self._mirror.url:
            run.say(f"wandb: {self._mirror.url}")
        # W&B's own step may never go back, as ours does when a run is requeued from an older checkpoint.
        self._mirror.define_metric("*", step_metric="step")

    def rows(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            self._step = row["step"]
            values = {name: float(value) for name, value in row.items()}
            self._mirror.log({**values, "step": self._step})

    def gif(self, path: Path) -> None:
        self._mirror.log({f"gif/{path.stem}": wandb.Video(str(path), format="gif"), "step": self._step})

    def outcome(self, run: Run) -> None:
        evaluation: Mapping[str, Any] = run.eval or {}
        summary: dict[str, Any] = {
            "state": run.state,
            "reason": run.reason,
            "steps": run.progress.steps,
            "final/score": run.score,
        }
        summary |= {f"final/{name}": value for name, value in evaluation.get("metrics", {}).items()}
        summary |= {"final/interval": run.interval, "final/source": evaluation.get("source")}
        self._mirror.summary.update({name: value for name, value in summary.items() if value is not None})

    def close(self, run: Run) -> None:
        self._mirror.finish(exit_code=int(run.state in (FAILED, LOST)))


def _restart_offline() -> NoReturn:
    """Restarts this process, since W&B's service keeps retrying the server and holds the run's id."""
    processes.kill_all(os.environ[processes.TOKEN_VARIABLE])
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "WANDB_MODE": "offline"})


def _open(run: Run) -> wandb.Run:
    config = run.config()
    # This process's console, code and load are not the run's.
    settings = wandb.Settings(
        console="off",
        disable_git=True,
        save_code=False,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
        init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT") or CONNECT_SECONDS),
    )
    return wandb.init(
        project=config.get("wandb_project") or os.environ.get("WANDB_PROJECT") or "lab",
        entity=config.get("wandb_entity"),
        group=config.get("wandb_group") or os.environ.get("WANDB_RUN_GROUP") or run.request.campaign,
        name=run.name or run.id,
        id=f"{run.id}-{run.launch.token[:8]}",
        resume="allow",
        config={**config, "run_id": run.id, "task": run.task},
        dir=run.dir,
        settings=settings,
    )
