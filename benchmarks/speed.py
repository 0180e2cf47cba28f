"""The drone environment's speed, the lab's cost to a trainer, and how quickly commands answer."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from typing import Any

from common import command_seconds, lab, median_seconds, metric_rows, scratch_workspace

PAIRS = 5


def environment_steps_per_second(num_envs: int, num_drones: int) -> float:
    import numpy as np

    from engines.puffer.envs.drone.env import Drone

    env = Drone(num_envs, num_drones)
    env.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (1000, env.num_agents, 4)).astype(np.float32)
    env.step(actions[0])
    return len(actions) * env.num_agents / median_seconds(lambda: [env.step(action) for action in actions])


def bare_steps_per_second(config: dict[str, Any]) -> float:
    """PufferLib's own loop over the same environment, policy and optimiser, with nothing of the lab's."""
    import torch

    from engines.puffer import compat
    from engines.puffer.environments import make_vecenv
    from engines.puffer.policy import make_policy

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    vecenv = make_vecenv(config)
    settings = {**config["train"], "device": "cpu", "use_rnn": False, "data_dir": tempfile.mkdtemp()}
    pufferl = compat.trainer_module()
    pufferl.PuffeRL.print_dashboard = lambda *_, **__: None
    trainer = pufferl.PuffeRL(settings, vecenv, make_policy(config, vecenv.driver_env, "cpu"))
    marks = []
    while trainer.global_step < settings["total_timesteps"]:
        trainer.evaluate()
        trainer.train()
        marks.append((time.perf_counter(), trainer.global_step))
    trainer.utilization.stop()
    return float((marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0]))


def lab_steps_per_second(run: dict[str, Any]) -> tuple[float, float]:
    """Over the same span, first batch to last: with the evaluations in between, and without their time."""
    rows = metric_rows(run)[:-1]
    pauses = sum(row["time"] - before["time"] for before, row in pairwise(rows) if "eval/oob" in row)
    steps, seconds = rows[-1]["step"] - rows[0]["step"], rows[-1]["time"] - rows[0]["time"]
    return steps / seconds, steps / (seconds - pauses)


def main() -> None:
    for shape in ((32, 8), (32, 16), (4, 8)):
        print(f"drone {shape[0]}x{shape[1]}: {environment_steps_per_second(*shape) / 1e6:.2f}M agent steps/s")
    with scratch_workspace():
        ratios = []
        for _ in range(PAIRS):
            run = lab("run", "drone_quick", "--set", "train.device=cpu")
            bare = subprocess.run(
                [sys.executable, __file__, json.dumps(run["config"])], capture_output=True, check=True
            )
            speeds = lab_steps_per_second(run)
            peer = float(bare.stdout)
            ratios.append([speed / peer for speed in speeds])
            print(f"lab {speeds[0]:.0f} steps/s ({speeds[1]:.0f} evaluation aside), bare {peer:.0f}")
        whole, training = map(statistics.median, zip(*ratios, strict=True))
        print(f"lab / bare, median of {PAIRS} pairs: {whole:.1%} ({training:.1%} evaluation aside)")
        print(f"lab check drone_quick: {command_seconds('check', 'drone_quick'):.2f} s")
        print(f"lab ls: {command_seconds('ls'):.2f} s")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(bare_steps_per_second(json.loads(sys.argv[1])))
    else:
        main()
