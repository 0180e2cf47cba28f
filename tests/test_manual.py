"""The manual, as someone who types its commands meets it."""

import importlib
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from manual import PAGES, ROOT, as_a_reader, blocks
from PIL import Image
from support import eventually
from terminal import Terminal

from engines.runtime import Job
from engines.spec import Engine
from lab.cli import _fold_command, all_commands, build_app

COMMANDS = all_commands()
# These need a cluster, a server or an account, so they are only parsed. Other tests have stand-ins.
ELSEWHERE = re.compile(r"--on slurm|--agent claude|lab compete")
SET_UP = re.compile(r"make |source |export |tensorboard |pip install '")
DRAWS = re.compile(r"lab (tui|watch)\b(?!.*--gif)")
BRIEF = {
    "total_timesteps": 4096,
    "warmup_steps": 256,
    "learning_starts": 256,
    "final_episodes": 4,
    "episodes": 4,
}
LARGE_BATCHES = ("drone_quick", "drone_full", "hockey_ppo", "hockey_ppo_selfplay")


def commands(page):
    return [line.split("  #")[0].strip() for block in blocks(page, "sh") for line in block.splitlines()]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shorten_baselines(lab):
    """Copies in the workspace shadow the shipped ones."""
    for baseline in ROOT.glob("configs/*.toml"):
        text = baseline.read_text()
        for key, value in (
            BRIEF | ({"total_timesteps": 65_536} if baseline.stem in LARGE_BATCHES else {})
        ).items():
            text = re.sub(rf"^{key} = .*", f"{key} = {value}", text, flags=re.MULTILINE)
        lab.write(lab.folder / "workspace" / "configs" / baseline.name, text)


def test_every_command_and_flag_in_the_manual_exists():
    app, mentions = build_app([]), 0
    for page in PAGES:
        for line in commands(page):
            if line.startswith("lab "):
                app.parse_args(_fold_command(shlex.split(line.split(" > ")[0])[1:]), exit_on_error=False)
        for command, rest in re.findall(r"`lab ([a-z]+)([^`]*)`", page.read_text()):
            mentions += 1
            assert command in COMMANDS, f"{page.name}: lab {command}"
            flags = {
                name for argument in app[command].assemble_argument_collection() for name in argument.names
            }
            assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}, (
                f"{page.name}: lab {command}{rest}"
            )
    assert mentions > 50
    listed = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if not re.search(rf"`(lab )?{name}\b", listed)] == []


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists() and (not anchor or anchor in anchors(path)), (
                f"{page.name}: {target}#{anchor}"
            )
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.needs("mlx", "numba")
def test_every_public_name_exists():
    rows = re.findall(
        r"^\| `(engines[\w.]+|lab)` \| (`[^|]*`) \|", (ROOT / "docs/interface.md").read_text(), re.MULTILINE
    )
    assert len(rows) > 5
    for module, names in rows:
        for name in re.findall(r"\w+", names):
            assert hasattr(importlib.import_module(module), name), f"{module}.{name}"


def members_listed(heading):
    section = (ROOT / "docs/interface.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)", " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))))


def test_the_interface_lists_each_member_of_an_engine_and_only_real_ones_of_a_job(tmp_path):
    members = {name for name in [*vars(Engine), *Engine.__annotations__] if not name.startswith("_")}
    assert members_listed("Engine") == members
    config = {"autopilot": {"save_strategy": "all"}}
    request = {"kind": "train", "module": "", "config": config, "run_dir": str(tmp_path), "parent": 1}
    (tmp_path / "request.json").write_text(json.dumps(request))
    assert {"report", "stopping"} < members_listed("Job") < set(dir(Job(tmp_path / "request.json")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page.stem != "tutorial"], ids=lambda page: page.stem
)
def test_a_page_works_when_followed_from_the_top(lab, monkeypatch, page):
    installed = str(lab.folder / "installed")
    as_a_reader(lab, monkeypatch)
    variables = {"PYTHONPATH": installed, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    shutil.copytree(ROOT / "examples", "examples")
    shorten_baselines(lab)
    for line in commands(page):
        if DRAWS.match(line):
            with Terminal(shlex.split(line)) as terminal:
                terminal.sees("q quit" if "tui" in line else "\u2580" * 8, timeout=180)
                terminal.send("q" if "tui" in line else "\x03")
                while terminal.process.poll() is None:
                    terminal.read()
        elif not (SET_UP.match(line) or ELSEWHERE.search(line) or line == "lab autopilot --continue"):
            typed = line.replace("--runs 30", "--runs 2")
            typed = typed.replace("pip install", f"pip install --no-deps --target {shlex.quote(installed)}")
            done = subprocess.run(["bash", "-c", typed], capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    lab("wait")
    for campaign in lab.folder.glob("workspace/campaigns/*/campaign.json"):
        eventually(lambda campaign=campaign: json.loads(campaign.read_text())["state"] == "finished", 300)
    assert {run.state for run in lab.runs()} <= {"finished"}
    for script in blocks(page, "python")[:1]:
        subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.needs("numba", "pufferlib", "torch")
def test_the_readmes_animation_can_be_recorded(lab):
    subprocess.run([sys.executable, ROOT / "docs/animation.py", "new.gif"], check=True)
    with Image.open("new.gif") as new, Image.open(ROOT / "docs/cockpit.gif") as shipped:
        assert new.size == shipped.size and new.n_frames > 30
