"""Installs the built wheel, then the git URL, each in a new environment, and trains with it."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
BASELINES = ("drone_quick", "td3_quick", "dreamer_quick", "mlx_ppo_cartpole")


def run(*command: object, cwd: str) -> str:
    return subprocess.run([*map(str, command)], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    for source in ("wheel", "git"):
        with tempfile.TemporaryDirectory() as folder:
            run(sys.executable, "-m", "venv", "env", cwd=folder)
            pip, target = Path(folder, "env/bin/pip"), f"git+{CHECKOUT.as_uri()}"
            if source == "wheel":
                run(pip, "wheel", "--quiet", "--no-deps", CHECKOUT, cwd=folder)
                target = str(next(Path(folder).glob("*.whl")))
            run(pip, "install", "--quiet", "--constraint", CHECKOUT / "constraints.txt", target, cwd=folder)
            for baseline in BASELINES:
                report = run(Path(folder, "env/bin/lab"), "-w", "w", "run", baseline, "--json", cwd=folder)
                print(f"{source}: {baseline} scored {json.loads(report)['score']:.3f}", flush=True)


if __name__ == "__main__":
    main()
