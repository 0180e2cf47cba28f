"""A made-up workspace in the layout of the PufferLib autopilot, as untidy as a day of use leaves one."""

import json
from itertools import cycle

from engines.util.dotted_keys import flatten, nest

BATCH = dict.fromkeys(("batch_size", "minibatch_size", "max_minibatch_size"), 24576)
FRESH = {"resume_mode": "fresh", "resume_from": None, "save_strategy": "best"}
# Sized for a large Mac, so it resolves elsewhere only with `any_host`.
BASELINE = {
    "env_name": "puffer_drone_pp",
    "train": {
        "device": "mps",
        "seed": 7,
        "total_timesteps": 5_000_000,
        "checkpoint_interval": 100,
        "bptt_horizon": 32,
        **BATCH,
        "learning_rate": 0.002,
        "anneal_lr": True,
        "update_epochs": 2,
        "ent_coef": 0.05,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "clip_coef": 0.2,
        "vf_clip_coef": 0.5,
        "vf_coef": 1.5,
        "max_grad_norm": 1.0,
        "optimizer": "muon",
        "adam_beta1": 0.9,
        "adam_beta2": 0.99,
        "adam_eps": 1e-12,
        "torch_deterministic": True,
        "cpu_offload": False,
        "precision": "float32",
        "compile": False,
        "compile_mode": "max-autotune-no-cudagraphs",
        "compile_fullgraph": True,
    },
    "env": {"num_envs": 2, "num_drones": 8},
    "vec": {"num_workers": 24, "num_envs": 48},
    "wandb": False,
    "autopilot": FRESH,
}
# Agents change a key or two, but often restate much else: derived keys, and keys they may not change.
PROPOSALS = [
    {"train": {"learning_rate": 0.004, "ent_coef": 0.15, "update_epochs": 24}},
    {"train": {"total_timesteps": 150_000_000, "gamma": 0.998, "gae_lambda": 0.98, **BATCH}},
    {
        "train": {"bptt_horizon": 16, "optimizer": "adam", "anneal_lr": False} | dict.fromkeys(BATCH, 128),
        "env": {"num_envs": 4, "num_drones": 1},
        "vec": {"num_workers": 2, "num_envs": 2},
        "autopilot": FRESH,
    },
    {
        "train": {"ent_coef": 0.005, "clip_coef": 0.35, "max_grad_norm": 2.0},
        "autopilot": FRESH | {"resume_mode": "continue", "resume_from": "best"},
    },
    {"autopilot": FRESH | {"resume_mode": "continue", "resume_from": "latest"}},
    BASELINE | {"train": BASELINE["train"] | {"learning_rate": 0.001, "clip_coef": 0.1, "vf_coef": 1.0}},
]
LOGGED, BEST = "2025-09-20T144826Z", "2025-09-20T170434Z"
GONE = "/nowhere/experiments/weights.pt"


def write_files(folder, files):
    """Text is written as it is, and anything else as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        (folder / name).write_text(text, encoding="utf-8")


def time_of(run_id):
    return f"{run_id[:13]}:{run_id[13:15]}:{run_id[15:]}"


def write_run(workspace, run_id, config, success=None, **metadata):
    """A run that crashed has no `success`, and so no summary."""
    record = {"run_id": run_id, "created_at": time_of(run_id)} | ({"metadata": metadata} if metadata else {})
    files = {"run.json": record, "config.json": config}
    if success is not None:
        files["summary.json"] = {"success_rate": success, "mean_reward": 1.0}
    write_files(workspace.runs / run_id, files)


def write_workspace(workspace):
    """26 training runs, of which one has no result, and 5 evaluations, of which two have none."""
    run_ids = [f"2025-09-20T{hour}{minute}000Z" for hour in range(10, 18) for minute in (1, 3, 5)]
    run_ids = sorted([*run_ids, LOGGED, BEST])
    # The rate is a count, often 0. The best is neither the last run nor the highest, so it has to be read.
    scores = {run_id: place % 4 * 410.5 for place, run_id in enumerate(run_ids)}
    scores |= {run_ids[1]: None, run_ids[-2]: 1800.0, BEST: 1715.8}
    before, about = None, {"config_template": "configs/baseline_full.json"}
    for (run_id, success), override in zip(scores.items(), cycle(PROPOSALS)):
        config = nest(flatten(BASELINE) | flatten(override))
        if config["autopilot"]["resume_from"]:
            config["load_model_path"] = GONE
        write_run(workspace, run_id, config, success, **about)
        files = {"override.json": override}
        if success is not None:
            files |= {
                "trainer_summary.json": _trainer_summary(run_id, time_of(run_id), success),
                "config_diff.json": _diff(before, config),
                "model_path.txt": GONE,
                "notes.txt": "Summary\n- KL \u2248 0, so epochs 2 \u2192 4\n",
            }
        write_files(workspace.runs / run_id, files)
        before, about["parent_run"] = config, run_id
    # Evaluations were started by hand: no run.json, no date in the name, and no steps to train.
    untrained = BASELINE | {"train": {"total_timesteps": 0}, "load_model_path": GONE}
    for name in ("eval_a_180100", "eval_b_180200", "eval2_a_180300", "eval2_b_180400", "eval2_best_180500"):
        files = {"config.json": untrained}
        if name.startswith("eval2"):
            files["trainer_summary.json"] = _trainer_summary(name, time_of(f"2025-09-20T{name[-6:]}Z"), 950.0)
        write_files(workspace.runs / name, files)
    files = {
        "configs/baseline_full.json": BASELINE,
        "journal/labbook.md": _labbook(run_ids),
        "proposals/next_config.json": {},
        **{f"proposals/{number}.json": proposal for number, proposal in enumerate(PROPOSALS)},
        "runs/best.json": {"run_id": BEST, "model_path": GONE, "success_rate": scores[BEST]},
        f"runs/{LOGGED}/train.log": _dashboard_log(),
    }
    write_files(workspace.root, files)


def _trainer_summary(run_id, time, success):
    metrics = {"success_rate": success, "mean_reward": success / 4 - 3, "episode_length": 250.5}
    metrics |= {"collision_rate": 0.004, "sps": 90_000.5, "agent_steps": 5_013_504, "epoch": 204}
    return {"timestamp": time, "run_id": run_id, "train": {"entropy_coef": 0.05}, "metrics": metrics}


def _diff(before, config):
    """The first run has nothing before it, so its changes are whole sections."""
    old, new = (flatten(before), flatten(config)) if before else ({}, config)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return nest({name: {"old": old.get(name), "new": new.get(name)} for name in changed})


def _labbook(run_ids):
    """135 entries, in the forms that scripts, agents and people give them, some about runs long deleted."""
    forms = [
        "- {time}:00Z | run complete | Run {run} (iteration 1) | metrics captured | ",
        " - {time}:10Z | run complete | Run {run}, 2\u00d78 drones | KL \u2248 0 | next: epochs 2 \u2192 4",
        "- {time}:20Z | probe | two workers | ran to the end\n",
        "- {time}:30Z | a remark | with no outcome\n\u2014",
        "{time}Z \u2014 a warm start\n\n- Outcome: better than {run}\n- Next: less entropy",
    ]
    entries = [
        form.format(time=time_of(run_id)[:16], run=run_id)
        for run_id in ("2025-09-20T090000Z", *run_ids)
        for form in forms
    ]
    return "\n".join(["# Book", "", "> - YYYY-MM-DDTHH:MM:SSZ | action | observation", *entries, ""])


def _dashboard_log():
    """Warnings from each worker, then frames drawn over each other, for more than one block of the reader.

    A frame is short, so that several would fit on the screen if the earlier ones were not folded.
    """
    log = "worker.py:12: FutureWarning: this package is deprecated\n  import old\n" * 24
    for epoch in range(1, 205):
        rows = ["PufferLib 3.0  \U0001f421  CPU: 310.0%", f"Env  puffer_dron\u2026  Epoch {epoch}"]
        body = "".join(f"│  {row:<76}│\n" for row in rows)
        log += f"\x1b[0;0H╭{'─' * 78}╮\n{body}╰{'─' * 78}╯\n\n"
    return log
