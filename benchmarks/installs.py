"""Installs the built wheel, then the git URL, each in a new environment outside the checkout.

Each install then trains every engine's quickest baseline, an environment in a file and a script. The git URL
gives the last commit, without uncommitted changes. Arguments also go to pip, as in `torch==2.13.0`.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
BASELINES = ("drone_quick", "td3_quick", "dreamer_quick", "mlx_ppo_cartpole")
RUNS = (
    *((baseline,) for baseline in BASELINES),
    ("maze.py:Maze", "--for", "20s"),
    ("--", "python", "train.py", "--lr", "0.01"),
)
USE_POLICY = (
    "import lab, maze; print(lab.load_policy('best', task='Maze').predict(maze.Maze().reset()[0])[0])"
)


def run(*command: object, cwd: str) -> str:
    variables = os.environ | {"PATH": f"{cwd}/env/bin{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    return subprocess.check_output([*map(str, command)], cwd=cwd, env=variables, text=True)


def main() -> None:
    for source in ("wheel", "git"):
        with tempfile.TemporaryDirectory() as folder:
            run(sys.executable, "-m", "venv", "env", cwd=folder)
            target = f"git+{CHECKOUT.as_uri()}"
            if source == "wheel":
                run("pip", "wheel", "--quiet", "--no-deps", CHECKOUT, cwd=folder)
                target = str(next(Path(folder).glob("*.whl")))
            run("pip", "install", "--quiet", *sys.argv[1:], target, cwd=folder)
            for name in ("maze.py", "train.py"):
                shutil.copy(CHECKOUT / "examples" / name, folder)
            for words in RUNS:
                score = json.loads(run("lab", "run", "--json", *words, cwd=folder))["score"]
                print(f"{source}: lab run {' '.join(words)} scored {score:.3f}", flush=True)
            print(f"{source}: the maze's policy acts:", run("python", "-c", USE_POLICY, cwd=folder))


if __name__ == "__main__":
    main()
