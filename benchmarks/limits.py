"""How soon an enormous file is refused, and how time and memory grow up to 10,000 runs."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

from common import LAB, lab, scratch_workspace

SIZES = (10, 5_000, 10_000)
RUNS_PER_TASK = 10
MEGABYTE = 999_000
# The last two hide their depth behind nearly a megabyte of the smallest values.
ENORMOUS = {
    "100 MB.json": lambda: '{"a": "' + "x" * 100_000_000 + '"}',
    "brackets.json": lambda: '{"a":' + "[" * MEGABYTE,
    "dotted key.toml": lambda: "a." * (MEGABYTE // 2) + "a = 1",
    "deep at the end.json": lambda: '{"a": [' + '"",' * (MEGABYTE // 3) + "[" * 40 + "]" * 41 + "}",
    "deep at the end.toml": lambda: "a = [" + "[]," * (MEGABYTE // 3) + "[" * 40 + "]" * 41,
}
COMMANDS = (
    "ls",
    "ls --json",
    "show 2020-01-01T000100Z",
    "show best",
    "run toy --detach",
    "stop latest",
    "labbook",
    "gc --dry-run",
    "rm first --dry-run",
    "run toy --resume best --detach",
)
SCRIPT = "import os; open(os.environ['LAB_CHECKPOINT_DIR'] + '/w', 'w'); print('{\"score\": 1}')"


def measure(arguments: list[str], code: int = 0, tries: int = 1) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of one command; the least of its tries."""
    samples = []
    for _ in range(tries):
        started = time.perf_counter()
        child = subprocess.Popen([LAB, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != code:
            sys.exit(f"lab {' '.join(arguments)} exited with {child.returncode}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        samples.append((time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes))
    wall, cpu, memory = map(min, zip(*samples, strict=True))
    return wall, cpu, memory


def refusals(folder: Path) -> None:
    print(f"{'lab check':32}  wall s   CPU s")
    for name, text in ENORMOUS.items():
        path = folder / name
        path.write_text(text())
        (problem,) = json.loads(subprocess.run([LAB, "check", path, "--json"], capture_output=True).stdout)[
            "problems"
        ]
        if "1 MB" not in problem["message"] and "32 deep" not in problem["message"]:
            sys.exit(f"{name} was refused for another reason: {problem['message']}")
        wall, cpu, _ = measure(["check", str(path)], code=2, tries=3)
        print(f"{name:32}{wall:8.2f}{cpu:8.2f}")
        path.unlink()


def add_copies(original: Path, numbers: range) -> None:
    """Finished runs like one that really ran, each with a checkpoint and a line in the labbook."""
    record, config = json.loads((original / "run.json").read_text()), (original / "config.json").read_text()
    with (original.parents[1] / "journal" / "labbook.md").open("a") as labbook:
        for number in numbers:
            when = (datetime(2020, 1, 1) + timedelta(minutes=number)).isoformat() + "Z"
            folder = original.with_name(when.replace(":", ""))
            (folder / "checkpoints").mkdir(parents=True)
            (folder / "checkpoints" / "w").touch()
            (folder / "config.json").write_text(config)
            own = {"created_at": when, "started_at": when, "task": f"task-{number // RUNS_PER_TASK}"}
            own["name"] = "first" if number == 1 else None
            (folder / "run.json").write_text(json.dumps(record | own))
            labbook.write(f"- {when} | run finished | Run {folder.name} (toy) | score 1 | \n")


def growth(workspace: Path) -> None:
    (workspace / "configs").mkdir()
    toy = {"engine": "command", "env_name": "toy", "objective": "score", "command": ["python", "-c", SCRIPT]}
    (workspace / "configs" / "toy.json").write_text(json.dumps(toy | {"resumes": True}))
    original = Path(lab("run", "toy")["dir"])
    lab("queue", "pause")
    measured = []
    for start, end in zip((0, *SIZES), SIZES, strict=False):
        add_copies(original, range(start, end))
        measure(["ls"])  # the copies came all at once, whereas real runs are indexed as they end
        measured.append(
            [measure(words, tries=1 if "stop" in words else 3) for words in map(str.split, COMMANDS)]
        )
    for run_id in lab("queue")["queued"]:
        lab("stop", run_id)
    sizes = "".join(f"{size:8,}" for size in SIZES)
    print(f"\n{'runs:':32}{sizes}  growth{sizes}  growth")
    for command, results in zip(COMMANDS, zip(*measured, strict=True), strict=True):
        line = f"{command:32}"
        for column, form in ((1, "{:7.2f}s"), (2, "{:6.0f}MB")):
            few, half, full = (result[column] for result in results)
            # A ratio of two differences that are mostly noise would say nothing.
            grown = f"{(full - few) / (half - few):8.1f}" if half > 2 * few else f"{'':8}"
            line += "".join(map(form.format, (few, half, full))) + grown
        print(line)
    print("CPU time and peak memory.")
    print("Growth is what 10,000 runs add over what 5,000 add: 2 is linear, and 4 quadratic.")
    print("It is left out where 5,000 runs do not double the cost.")


if __name__ == "__main__":
    with scratch_workspace() as scratch:
        os.environ["XDG_CACHE_HOME"] = str(scratch / ".cache")
        growth(scratch)
        print()
        refusals(scratch)
