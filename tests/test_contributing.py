"""The examples for contributors, applied to a copy of the source as the page says."""

import re
import shutil
import subprocess
import sys

import pytest
from manual import ROOT, blocks
from support import LAB
from terminal import Terminal

# The first line of an example names its file, or the table that it is a row of.
PLACE = re.compile(r"# (?:In (\w+), in )?(\S+\.py)\n")


def apply_examples(lab, monkeypatch, package):
    fork = lab.folder / "fork"
    shutil.copytree(ROOT / package, fork / package)
    for example in blocks(ROOT / "docs/contributing.md", "(?:python|text)"):
        table, name = PLACE.match(example).groups()
        if not name.startswith(f"{package}/"):
            continue
        if table:
            source = (fork / name).read_text()
            end = re.search(
                rf"^{table} = .*?\n(?=(    \)\n\]|\}})\n)", source, re.MULTILINE | re.DOTALL
            ).end()
            (fork / name).write_text(source[:end] + example + source[end:])
        else:
            lab.write(fork / name, example).with_name("__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(fork))


@pytest.mark.slow
@pytest.mark.needs("numba", "pufferlib", "torch")
def test_a_folder_and_a_line_add_a_native_environment(lab, monkeypatch):
    apply_examples(lab, monkeypatch, "engines")
    lab.write(
        "echo.toml", 'engine = "puffer"\nenv_name = "echo"\ntrain = { total_timesteps = 81920, gamma = 0.0 }'
    )
    assert "does not report misses" in lab("check", "echo.toml", "--set", "objective=misses", code=2).stderr
    assert lab.json("run", "echo.toml")["eval"]["metrics"] == {"hits": 1}


def test_a_rewrite_adds_a_form_of_output(lab, monkeypatch):
    def read():
        line = "LineReader().read('step 10, reward => 1.5')[0].values().get('reward')"
        program = f"from engines.command.lines import LineReader; print({line})"
        return subprocess.check_output([sys.executable, "-c", program], text=True)

    assert read() == "None\n"
    apply_examples(lab, monkeypatch, "engines")
    assert read() == "1.5\n"


def test_a_file_and_a_line_add_a_pane(lab, monkeypatch):
    lab("run", lab.script(), "--seeds", 2)
    apply_examples(lab, monkeypatch, "tui")
    with Terminal([LAB, "tui"]) as terminal:
        terminal.sees("q quit")
        terminal.send("9")
        terminal.sees("finished: 2 runs")
        terminal.send("q")
