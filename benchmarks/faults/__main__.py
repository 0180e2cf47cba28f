"""The fault test, which injects faults into real runs: `python benchmarks/faults`.

It exits with 1 if anything is wrong. It needs Linux, where it takes namespaces of its own. They give it a
disk to fill and pids to reuse, and keep every other process out of its reach.
The seed fixes the faults' order, and the scheduler their moment.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "tests")]
import injuries
import surroundings
from audit import audit
from scene import ENGINES, GIT, SITES, Scene

NAMESPACES = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The shell is the first process there, and reaps orphans.
FIRST_PROCESS = ["bash", "-c", '"$@"; exit $?', "bash"]
TRIES = 3


def play(scene: Scene, struck: Counter[str]) -> None:
    scene.start_campaign()
    faults = [*injuries.FAULTS, *surroundings.FAULTS, *(surroundings.GIT_FAULTS if scene.site == GIT else ())]
    for fault in scene.dice.sample(faults, len(faults)):
        for _ in range(TRIES):
            scene.feed()
            time.sleep(scene.dice.uniform(0, 2))
            if fault(scene):
                struck[fault.__name__] += 1
                with (scene.outside / "faults.log").open("a") as log:
                    log.write(f"{time.strftime('%T', time.gmtime())} {fault.__name__}\n")
                break


def round_of(
    engine: str | None, site: str, seed: int, struck: Counter[str], states: Counter[str]
) -> list[str]:
    outside = Path(tempfile.mkdtemp(prefix="lab-faults-"))
    (disk := outside / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", disk], check=True)
    os.environ["XDG_STATE_HOME"] = str(outside / "state")
    scene = Scene(outside, disk, engine, site, seed)
    play(scene, struck)
    runs, wrong = audit(scene)
    states.update(run["state"] for run in runs)
    if wrong:
        shutil.copytree(disk, outside / "kept", symlinks=True)
        wrong.append(f"(the workspace is kept in {outside})")
    subprocess.run(["umount", "--lazy", disk], check=True)
    if not wrong:
        shutil.rmtree(outside)
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="rounds are played until this many struck")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--engines", nargs="*", choices=ENGINES, default=list(ENGINES), help="beside a script"
    )
    parser.add_argument(
        "--sites", nargs="+", choices=SITES, default=list(SITES), help="where the workspace is"
    )
    arguments = parser.parse_args()
    if os.getppid() != 1 or os.environ.get("LAB_FAULTS") != "inside":
        command = [*NAMESPACES, *FIRST_PROCESS, sys.executable, *sys.argv]
        return subprocess.run(command, env=os.environ | {"LAB_FAULTS": "inside"}).returncode
    struck: Counter[str] = Counter()
    states: Counter[str] = Counter()
    failed = 0
    for seed, engine in enumerate(cycle(arguments.engines or [None]), arguments.seed):
        # Shifted after each turn, so that every engine meets every site.
        site = arguments.sites[(seed + seed // len(ENGINES)) % len(arguments.sites)]
        wrong = round_of(engine, site, seed, struck, states)
        failed += bool(wrong)
        title = f"seed {seed}, {site}, {engine or 'the script alone'}:"
        print(title, *wrong or ["sound"], sep="\n  ", flush=True)
        if struck.total() >= arguments.faults:
            break
    print(f"{struck.total()} faults: {dict(sorted(struck.items()))}\n{states.total()} runs: {dict(states)}")
    print(f"rounds in which anything was wrong: {failed}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
