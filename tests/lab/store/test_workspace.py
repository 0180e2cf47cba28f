"""Finding a workspace, naming runs, best and latest, and the labbook."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import SLOW, eventually

from lab.errors import LabError
from lab.scheduling import control
from lab.store import labbook
from lab.store.catalog import Catalog
from lab.store.workspace import Workspace


@pytest.mark.parametrize(
    ("sign", "root"),
    [
        ("lab.toml", "."),
        ("workspace/lab.toml", "workspace"),
        ("autopilot/journal/x", "autopilot"),
        ("x", None),
    ],
)
def test_the_nearest_workspace_is_found_upwards(lab, monkeypatch, sign, root):
    monkeypatch.delenv("LAB_WORKSPACE")
    lab.write(sign, "")
    inner = lab.write("a/b/file", "").parent
    monkeypatch.chdir(inner)
    assert Workspace.find().root == (lab.folder / root if root else inner / "workspace")


def test_the_flag_outranks_the_variable_wherever_it_stands(lab):
    lab("-w", "other", "note", "-5% with a lower rate")
    assert len(lab.json("labbook", "--workspace=other")) == 1
    assert lab.json("labbook") == []


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"format": 2}, "upgrade"), ({"max_paralel": 2}, "max_parallel?"), ({"max_parallel": 0}, "from 1")],
)
def test_bad_settings_are_refused(lab, settings, complaint):
    lab.settings(**settings)
    assert complaint in lab("run", "drone_quick", code=2).stderr
    assert complaint in lab("ls", code=2 if "format" in settings else 0).stderr


@pytest.mark.parametrize("value", ["Auto", "4", True, 1.5, -1, ["auto"]])
def test_a_bad_max_parallel_names_what_it_takes(lab, value):
    lab.settings(max_parallel=value)
    with pytest.raises(LabError, match=r'max_parallel is .+; give "auto", or a whole number'):
        lab.workspace.settings()


@pytest.mark.parametrize(
    ("held", "parallel"),
    [
        (None, "auto"),
        ("configs/mine.toml", "auto"),
        ("lab.toml", 1),
        ("runs/old/run.json", 1),
        ("journal/labbook.md", 1),
        ("models/best.pt", 1),
        (".lab/queue.json", 1),
    ],
)
def test_only_a_new_workspace_uses_the_whole_machine(lab, held, parallel):
    if held:
        lab.write(lab.workspace.root / held, "")
    lab.workspace.create()
    assert lab.workspace.settings().max_parallel == parallel


def test_auto_outlasts_a_slip_in_the_settings(lab):
    control.prepare(lab.workspace)
    lab.settings(max_parallel="aut")
    assert lab.workspace.last_valid_settings().max_parallel == "auto"


@pytest.mark.slow
def test_best_and_latest_belong_to_a_task_and_survive_a_move(lab):
    lab.script(), lab.script(name="other", top='goal = "min"')
    high, low = (
        lab.train("toy", {"train.lr": lr, "train.total_timesteps": n}) for lr, n in ((0.5, 4), (0.1, 5))
    )
    _, least = (lab.train("other", {"train.lr": lr}) for lr in (0.9, 0.8))
    catalog = Catalog(lab.workspace)
    assert [catalog.find(role, "toy").id for role in ("best", "latest")] == [high.id, low.id]
    assert catalog.find("best").id == least.id
    eventually(lambda: not lab.processes("lab.supervisor"))
    moved = lab.workspace.root.rename(lab.folder / "moved")
    assert [(moved / "models" / high.task / name).read_text() for name in ("best.pt", "latest.pt")] == [
        "4",
        "5",
    ]
    assert (moved / "models/best.pt").read_text() == "3"
    assert json.loads((moved / "runs/best.json").read_text())["run_id"] == least.id
    longer = lab.json("-w", moved, "resume", high.id, "--set", "train.total_timesteps=6")
    assert (longer["state"], longer["steps"]) == ("finished", 6)


@pytest.mark.slow
def test_resume_from_is_resolved_at_launch_and_never_starts_fresh(lab):
    assert "no best checkpoint" in lab("run", lab.script(), "--resume", "best", code=2).stderr
    assert "does not exist" in lab("run", "toy", "--resume", "./gone.pt", code=2).stderr
    missing = "--set", "autopilot.resume_mode=continue", "--set", "autopilot.resume_from=~nobody-here/a.pt"
    assert "does not exist" in lab("check", "toy", *missing, code=2).stderr
    control.set_paused(lab.workspace, True)
    warm = {"autopilot.resume_mode": "continue", "autopilot.resume_from": "latest"}
    first, second = lab.queue("toy"), lab.queue("toy", warm)
    control.set_paused(lab.workspace, False)
    assert lab.ended(second).resume["run"] == first
    control.set_paused(lab.workspace, True)
    doomed = lab.queue("toy", warm | {"autopilot.resume_from": first})
    shutil.rmtree(lab.run(first).dir / "checkpoints")
    control.set_paused(lab.workspace, False)
    assert "does not exist" in lab.ended(doomed).reason
    assert "starting at" not in lab.run(doomed).log.read_text()


def test_a_damaged_record_or_queue_hides_nothing(lab):
    damaged = lab.train(lab.script())
    for record in ("run.json", "attempts/spare.json"):
        (damaged.dir / record).write_text('{"format": 1, "sta')
    control.set_paused(lab.workspace, True)
    waiting = lab.queue("toy")
    (lab.workspace.internals / "queue.json").write_text("")
    assert lab.json("wait", waiting)["state"] == "finished"
    assert sorted(run["state"] for run in lab.json("ls")) == ["finished", "lost"]


def test_a_deleted_run_folder_ends_its_processes(lab):
    run = lab.training(lab.queue(lab.script(), SLOW))
    run.dir.rename(lab.folder / "gone")
    assert lab.train("toy").state == "finished"
    eventually(lambda: not lab.processes("lab.runner"))
    assert not run.dir.exists()


def test_an_ambiguous_run_is_refused(lab):
    control.set_paused(lab.workspace, True)
    lab.queue(lab.script()), lab.queue("toy")
    with pytest.raises(LabError, match="matches 2 runs"):
        Catalog(lab.workspace).find("T")


def test_a_note_stays_one_entry(lab):
    lab("note", "a | b\n- 2025-01-01T00:00:00Z | forged | entry")
    (entry,) = lab.json("labbook")
    assert (entry["observation"], entry["details"]) == ("a | b", "- 2025-01-01T00:00:00Z | forged | entry")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_notes_from_many_writers_follow_a_torn_line_whole(lab, encoding):
    control.prepare(lab.workspace)
    lab.workspace.labbook.write_text("- 2025-01-01T00:00:00Z | caf\u00e9 | to", encoding=encoding)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: labbook.add_note(lab.workspace, f"note {number}"), range(40)))
    first, *notes = labbook.read(lab.workspace)
    assert first.fields == ["caf\u00e9", "to", "", ""]
    assert {entry.observation for entry in notes} == {f"note {number}" for number in range(40)}


@pytest.mark.parametrize(
    "command",
    [
        ["ls"],
        pytest.param(["check", "drone_quick"], marks=pytest.mark.needs("pufferlib")),
        ["run", "toy", "--headless"],
    ],
)
def test_headless_commands_load_no_training_library_and_no_textual(lab, command):
    lab.script()
    program = (
        f"import sys, lab.cli; sys.argv[1:] = {command}; assert lab.cli.main() == 0; print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"torch", "numba", "numpy", "pufferlib", "textual"} & set(done.stdout.split())


@pytest.mark.slow
def test_doctor_says_how_to_mend(lab):
    lab.settings(python="/no/such/python")
    (broken,) = [finding for finding in lab.json("doctor", code=1)["findings"] if finding["remedy"]]
    assert "/no/such/python" in broken["detail"]
