"""Tab, pressed in real shells."""

import os
import shutil
from pathlib import Path

import pytest
from support import LAB, record_run
from terminal import Terminal

SHELLS = {
    "bash": (["--norc"], 'eval "$(lab completion bash)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -u -D; eval "$(lab completion zsh)"'),
    "fish": (["--no-config", "--private"], "lab completion fish | source"),
}
COMPLETED = {
    "lab labb": "lab labbook",
    "lab gc --dry": "lab gc --dry-run",
    "lab run drone_q": "lab run drone_quick",
    "lab check trial/wi": "lab check trial/wide.toml",
    "lab check tri\tw": "lab check trial/wide.toml",
    "lab check drone_quick --override tri\tw": "--override trial/wide.toml",
    "lab ls --state=fin": "lab ls --state=finished",
    "lab -w else": "lab -w elsewhere/",
    "lab show hope": "lab show hopeful",
    "lab -w elsewhere run mi": "lab -w elsewhere run mine",
    "lab run toy --set train.pau\t1": "lab run toy --set train.pause=1",
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_baselines_files_runs_and_keys(lab, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    record_run(lab, lab.script(), name="hopeful")
    lab.write("trial/wide.toml", ""), lab.write("elsewhere/configs/mine.toml", "")
    flags, setup = SHELLS[shell]
    path = f"{Path(LAB).parent}{os.pathsep}{os.environ['PATH']}"
    with Terminal([shell, *flags], PATH=path, HOME=str(lab.folder), TERM="dumb") as terminal:
        terminal.send(f"{setup}; echo rea''dy\n")
        terminal.sees("ready")
        for typed, completed in COMPLETED.items():
            terminal.screen.reset()
            terminal.send(typed if typed.endswith("1") else f"{typed}\t")
            terminal.sees(completed, timeout=20)
            terminal.send("\x15echo cle''ar\n")
            terminal.sees("clear")
        terminal.send("exit\n")
