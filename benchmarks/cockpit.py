"""The cockpit in a real pseudo-terminal, on 1,000 runs, a 1 GB log, a million rows and 5,000 entries."""

from __future__ import annotations

import json
import math
import shutil
import statistics
import sys
import time
from pathlib import Path

import psutil
from common import LAB, command_seconds, lab, scratch_workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from terminal import Terminal

SIZE = (200, 60)
BARE_APP = """
import lab.cli, tui.cli, tui.app
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("the bare app")
Bare().run()
"""
FLOOD = """
import json, sys, time
start, tick = time.monotonic(), 0
while True:
    tick += 1
    sys.stdout.write("".join(f"line {tick}.{n} of a very talkative trainer\\n" for n in range(499)))
    print(json.dumps({"step": tick, "score": tick % 97}))
    time.sleep(max(0, start + tick / 100 - time.monotonic()))
"""


def write_config(root: Path, name: str, program: str) -> Path:
    config = {"engine": "command", "env_name": "load", "objective": "score", "train": {"lr": 0.1}}
    config |= {
        "command": [sys.executable, str(root / f"{name}.py")],
        "knobs": {"train.lr": {"min": 0, "max": 1}},
    }
    (root / f"{name}.py").write_text(program)
    (root / f"{name}.json").write_text(json.dumps(config))
    return root / f"{name}.json"


def fill(root: Path) -> None:
    """The newest run, which the cockpit opens on, has the huge log and the million rows."""
    run = Path(lab("run", write_config(root, "once", "print('{\"score\": 1}')"))["dir"])
    record = json.loads((run / "run.json").read_text())
    for number in range(999):
        copy = shutil.copytree(run, run.with_name(f"2020-01-01T{number:06}Z"))
        (copy / "run.json").write_text(
            json.dumps(record | {"created_at": f"2020-01-01T00:00:00.{number:06}Z"})
        )
    with (run / "train.log").open("wb") as log:
        for _ in range(1000):
            log.write(b"epoch 412  steps 6.2M  sps 94k  clipfrac 0.11   .\n" * 20_000)
        log.write(b"the last line\n")
    with (run / "metrics.jsonl").open("w") as metrics:
        for step in range(1, 1_000_001):
            values = {name: round(math.sin(step / 9e3 * rate), 5) for rate, name in enumerate("abcdefg", 1)}
            metrics.write(
                json.dumps({"step": step, "time": step / 100, "score": step / 2e6, **values}) + "\n"
            )
    entry = "- 2020-01-01T00:00:00Z | run finished | Run 2020-01-01T{:06}Z: 1M steps | score 0.5 | none\n"
    (root / "journal" / "labbook.md").write_text("".join(entry.format(number) for number in range(5000)))


def wait_for(terminal: Terminal, *words: bytes) -> float:
    """Seconds until the words arrive. The bytes are not emulated, which would take longer than painting."""
    started, received = time.perf_counter(), b""
    while not all(word in received for word in words):
        received += terminal.read()
        if time.perf_counter() - started > 90:
            sys.exit(f"{words} never arrived")
    return time.perf_counter() - started


def drain(terminal: Terminal, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        terminal.read(min(0.05, seconds))


def first_paint(command: list[str], *words: bytes) -> float:
    with Terminal(command, SIZE) as terminal:
        seconds = wait_for(terminal, *words)
        terminal.process.kill()
    return seconds


def usage(terminal: Terminal, seconds: float) -> str:
    process = psutil.Process(terminal.process.pid)
    before = sum(process.cpu_times()[:2])
    drain(terminal, seconds)
    return f"{(sum(process.cpu_times()[:2]) - before) / seconds:.1%} of a core, {megabytes(terminal):.0f} MB"


def key_latencies(terminal: Terminal) -> dict[str, list[float]]:
    """Each key is timed to text that only its own paint can bring."""
    cursor = "\u258c".encode()
    latencies: dict[str, list[float]] = {"run list": [], "log": []}
    for press in range(120):
        terminal.send("\x1b[B" if press % 4 < 2 else "\x1b[A")
        latencies["run list"].append(wait_for(terminal, b"the last line" if press % 2 == 0 else cursor))
        drain(terminal, 0.15)
    terminal.send("\r")
    drain(terminal, 1)
    for press in range(60):
        terminal.send("f" if press % 2 else "\x1b[5~")
        latencies["log"].append(wait_for(terminal, b"following" if press % 2 else b"f follows"))
        drain(terminal, 0.15)
    return latencies


def megabytes(terminal: Terminal) -> float:
    return float(psutil.Process(terminal.process.pid).memory_info().rss / 1e6)


def report(what: str, seconds: list[float]) -> None:
    median, high = statistics.median(seconds), statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    print(f"{what}: median {median * 1e3:.0f} ms, 95th percentile {high * 1e3:.0f} ms, of {len(seconds)}")


def main() -> None:
    with scratch_workspace() as root:
        empty = command_seconds("ls")
        fill(root)
        print(f"lab ls: {command_seconds('ls'):.2f} s, against {empty:.2f} s on an empty workspace")
        bare_app = [sys.executable, "-c", BARE_APP]
        pairs = [
            (
                first_paint([LAB, "tui"], b"Runs 1000", b"the last line"),
                first_paint(bare_app, b"the bare app"),
            )
            for _ in range(9)
        ]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        print(f"first paint with runs and log: {ours:.2f} s, bare app {bare:.2f} s, ratio {ours / bare:.2f}")
        with Terminal([LAB, "tui"], SIZE) as terminal:
            print(f"a million rows charted after {wait_for(terminal, b'1M'):.1f} s")
            for key in "234578":
                terminal.send(key)
                drain(terminal, 1)
                terminal.send("\x1b")
                drain(terminal, 0.5)
            terminal.send("1")
            drain(terminal, 3)
            print(f"idle, every pane opened: {usage(terminal, 25)}")
            delays = []
            for number in range(1, 21):
                (root / "proposals" / "next_config.json").write_text(
                    json.dumps({"train.lr": 0.5 + number / 1000})
                )
                delays.append(wait_for(terminal, f"\u2192 {0.5 + number / 1000:.3g}".encode()))
                drain(terminal, 0.3)
            report("proposal to diff", delays)
            (root / "proposals" / "next_config.json").unlink()

            flood = lab("run", write_config(root, "flood", FLOOD), "--detach")
            drain(terminal, 2)
            terminal.send("\x1b[H")
            wait_for(terminal, b"talkative")
            for name, seconds in key_latencies(terminal).items():
                report(f"key to paint, {name}", seconds)
            lab("stop", flood["run_id"])
            last = json.loads(Path(flood["dir"], "metrics.jsonl").read_text().splitlines()[-1])
            rate = 500 * last["step"] / last["time"]
            print(f"the run printed {rate:,.0f} lines/s meanwhile; {megabytes(terminal):.0f} MB")

            drone = lab("run", "drone_quick", "--detach", "--set", "train.total_timesteps=3e6")
            drain(terminal, 1)
            terminal.send("\x1b")
            drain(terminal, 1)
            terminal.send("\x1b[H")
            wait_for(terminal, b"clipfrac", b"success_rate")
            print(f"watching drone_quick: {usage(terminal, 20)}")
            lab("stop", drone["run_id"])
            terminal.send("q")
            drain(terminal, 1)


if __name__ == "__main__":
    main()
