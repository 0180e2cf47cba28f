"""The tutorial, typed as it stands. Its output must appear in order, but for numbers, ids and spacing."""

import re
import shlex
import subprocess

import pytest
from manual import ROOT, as_a_reader, blocks
from terminal import Terminal

PAGE = ROOT / "docs/tutorial.md"
VARIES = re.compile(r"\d{4}-[\dT-]+Z(?:-\d+)?|(?<=-v1-)\w{6}|[-+]?\d[\d,.]*(?:e-\d+)?(?<![,.])|-{3,}")
INTERRUPT = "^C"


def steps():
    for block in blocks(PAGE, "console"):
        for step in block.split("$ ")[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line not in ("", "...")]


def shape(line):
    return " ".join(VARIES.sub("N", line).split())


def missing(shown, output):
    lines = map(shape, output.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, shape(line).split("...")))
        if not any(re.fullmatch(pattern, printed) for printed in lines):
            return line
    return None


def interrupted(command, last_line):
    """Presses Ctrl-C once that line, up to its score, has been printed."""
    with Terminal(shlex.split(command), (160, 200)) as terminal:
        terminal.sees(last_line.partition("  ")[0], timeout=180)
        terminal.send("\x03")
        terminal.sees("lab: run")
        return terminal.process.wait(30), terminal.text


def test_output_that_differs_in_more_than_its_numbers_is_noticed():
    shown = ["queued 2026-12-31T190518Z (first)", "score  -948.5 [-990.01, -907.1]..."]
    assert missing(shown, "queued 2027-01-02T030405Z-2 (first)\nmore\nscore 1 [0.5, 1,000]; highest") is None
    assert missing(shown, "score 1 [0, 2]\nqueued 2027-01-02T030405Z (first)") == shown[1]
    assert missing(shown, "queued 2027-01-02T030405Z (second)") == shown[0]


@pytest.mark.slow
@pytest.mark.needs("numba", "onnxruntime", "torch")
def test_the_tutorial_gives_the_output_that_it_shows(lab, monkeypatch):
    as_a_reader(lab, monkeypatch)
    # Side by side, the search would depend on which run ends first.
    lab.one_at_a_time()
    lab.write("play.py", *blocks(PAGE, "python"))
    outputs = {}
    for command, shown in steps():
        if command == "lab tui":
            with Terminal(shlex.split(command)) as terminal:
                terminal.sees("q quit")
                terminal.send("5")
                terminal.sees("pendulum by search")
                terminal.send("q")
            continue
        if INTERRUPT in shown:
            expected, (code, output) = 130, interrupted(command, shown[shown.index(INTERRUPT) - 1])
            shown.remove(INTERRUPT)
        else:
            expected = 2 if shown and shown[0].startswith("lab: ") else 0
            done = subprocess.run(["bash", "-c", f"{command} 2>&1"], stdout=subprocess.PIPE, text=True)
            code, output = done.returncode, done.stdout
        assert (code, missing(shown, output)) == (expected, None), f"{command}\n{output}"
        outputs[command] = output
    assert float(outputs["python play.py"].split()[1]) > -400
