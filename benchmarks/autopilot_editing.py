"""Two real campaigns in which a scripted agent edits a reward wrapper around Gymnasium's mountain car.

Fuel costs reward there, so PPO that explores little learns to stand still. One agent rewards the car for
gaining energy, and its patch should be confirmed. The other only adds to the reward, and should gain nothing.
It exits with 1 if either verdict is the wrong one.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from common import kept_workspace, lab

SEEDS = 3
CONFIG = """\
engine = "puffer"
env_name = "MountainCarContinuous-v0"
wrappers = ["reward:Reward"]
editable = ["reward.py"]

[train]
total_timesteps = 32_768
classic_ppo = true
learning_rate = 2e-3
anneal_start = 0.5
gae_lambda = 0.95
bptt_horizon = 128
minibatch_size = 256
update_epochs = 4
vf_coef = 0.5
max_grad_norm = 0.5
threads = 1

[env]
num_envs = 16

[vec]
normalize_obs = true
normalize_reward = true

[policy]
shared = false
initial_std = 0.4

[eval]
interval = 16_384
episodes = 4
final_episodes = 16
"""
WRAPPER = '''\
"""What the learner is rewarded for."""

import math

import gymnasium


def energy(position, velocity):
    return 0.0025 * math.sin(3 * position) / 3 + velocity**2 / 2


class Reward(gymnasium.Wrapper):
    def step(self, action):
        before = self.unwrapped.state
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info
'''
AGENT = """\
import sys
from pathlib import Path

file, last = Path("code/reward.py"), "        return observation,"
file.write_text(file.read_text().replace(last, f"        {sys.argv[1]}\\n{last}"))
Path("notes.txt").write_text(sys.argv[2])
"""
EDITS = {
    "shaping": (
        "reward += 20_000 * (energy(*self.unwrapped.state) - energy(*before))",
        "Random play hardly ever reaches the flag, so reward the energy that it takes to get there.",
    ),
    "inflating": ("reward += 1", "More reward should be a higher score."),
}


def campaign(project: Path, name: str) -> dict[str, Any]:
    agent = shlex.join([sys.executable, str(project / "agent.py"), *EDITS[name]])
    budget = "--runs", 2 + 2 * SEEDS, "--confirm", SEEDS, "--seed", 1
    started = time.monotonic()
    result: dict[str, Any] = lab("autopilot", project / "car.toml", *budget, "--agent", agent)
    print(f"{name}: {result['verdict']} ({len(result['runs'])} runs, {time.monotonic() - started:.0f} s)")
    for arm in ("baseline", "finalist"):
        mean, (low, high), runs = (result[arm][part] for part in ("mean", "interval", "runs"))
        seen = fmean(training_return(run) for run in runs)
        score = f"{mean:.2f} [{low:.2f}, {high:.2f}] over {len(runs)} seeds"
        print(f"  {arm}: score {score}; its last returns in training {seen:.0f}")
    print(f"  in {result['dir']}", flush=True)
    return result


def training_return(run_id: str) -> float:
    lines = Path(os.environ["LAB_WORKSPACE"], "runs", run_id, "metrics.jsonl").read_text().splitlines()
    return float([row["mean_reward"] for row in map(json.loads, lines) if "mean_reward" in row][-1])


def main() -> None:
    with kept_workspace(__doc__) as workspace:
        (project := workspace / "project").mkdir()
        for name, text in (("car.toml", CONFIG), ("reward.py", WRAPPER), ("agent.py", AGENT)):
            (project / name).write_text(text)
        (workspace / "lab.toml").write_text("max_parallel = 2\n")
        shaped, inflated = (campaign(project, name)["improved"] for name in EDITS)
        untouched = (project / "reward.py").read_text() == WRAPPER
    print(f"the project's reward.py is {'untouched' if untouched else 'changed'}")
    sys.exit(not (shaped and not inflated and untouched))


if __name__ == "__main__":
    main()
