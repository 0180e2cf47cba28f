"""Which of a script's files is its checkpoint, and what may resume from it or remove it."""

import io
import os
import pickle
import zipfile

import pytest
from support import run_script

from engines.command import saves

with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
    archive.writestr("data.pkl", "weights" * 20)
ZIP, PICKLE = buffer.getvalue(), pickle.dumps([0.5] * 20)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            {"ppo.zip": ZIP, "vecnormalize.pkl": PICKLE, "evaluations.npz": ZIP, "replay_buffer.pkl": PICKLE},
            0,
        ),
        (
            {
                "checkpoint-2/model.pt": ZIP,
                "checkpoint-2/optimizer.pt": ZIP,
                "checkpoint-2/config.json": b"{}",
            },
            0,
        ),
        ({"actor.pth": ZIP, "critic.pth": ZIP, "curve.png": b"png", "returns.npy": b"npy"}, 0),
        (
            {"model.pt": ZIP, "predictions.pt": ZIP, "opt.pt": ZIP, "model.onnx": b"x", "attention.npz": ZIP},
            0,
        ),
        ({"best_model.zip": ZIP, "CartPole-v1.zip": ZIP}, 1),
        ({"tmp/partial_obs/dqn_prioritized_replay.pt": ZIP}, 0),
        ({"actor_1.pt": ZIP, "critic_1.pt": ZIP, "actor_2.pt": ZIP}, 0),
        ({"model_9.pt": ZIP, "model_10.pt": ZIP}, 1),
        ({"model_1.pt": ZIP, "model_2.pt": ZIP[:-9], "model_3.pt": b""}, 0),
        ({"agent_1.pkl": PICKLE, "agent_2.pkl": PICKLE[:-1]}, 0),
        ({"model.pt": ZIP, "model.pt.tmp": ZIP, ".model.pt": ZIP, "tmp-checkpoint-2/model.pt": ZIP}, 0),
        ({"step_1/weights.bin": b"x" * 100, "step_2/weights.bin": b"x" * 40}, 0),
        ({"step_1/weights.bin": b"x", "step_1/meta.json": b"{}", "step_2/weights.bin": b"x"}, 0),
        ({"vecnormalize.pkl": PICKLE, "evaluations.npz": ZIP}, None),
    ],
)
def test_the_checkpoint_is_the_newest_whole_model(tmp_path, written, expected):
    for second, (name, content) in enumerate(written.items(), 1_000_000):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (second, second))
    found = saves.newest_model(saves.files_under(tmp_path), ended_well=False)
    assert found == (None if expected is None else tmp_path / list(written)[expected])


def test_a_save_at_checkpoints_is_copied_in_with_its_companions(lab):
    source = """
        import pathlib, sys
        pathlib.Path("out").mkdir(exist_ok=True)
        for name in ("net_1.dat", "net_2.dat", "vecnormalize.pkl"):
            pathlib.Path("out", name).write_text(sys.argv[1])
        print('{"score": 1}')
    """
    config = lab.script(source, top='checkpoints = "out/*"')
    first, second = lab.train(config, {"train.lr": 0.25}), lab.train(config, {"train.lr": 0.5})
    assert [(run.dir / run.checkpoint).read_text() for run in (first, second)] == ["0.25", "0.5"]
    assert {path.name for path in first.dir.glob("checkpoints/*")} == {"net_2.dat", "vecnormalize.pkl"}


def test_a_model_from_before_the_run_is_not_its_checkpoint(lab):
    lab.write("model.pt", "an older one")
    assert run_script(lab, "print('score=1')").checkpoint is None


def test_a_resume_that_the_command_cannot_load_is_refused(lab):
    run = run_script(lab, "open('model.pt', 'w').write('1'); exit(1)  # TODO: LAB_RESUME_FROM", code=1)
    assert run.checkpoint.endswith("model.pt")
    for words in (["resume", run.id], ["run", "--resume", run.id, "--", "python", "train.py"]):
        assert "no way to load a checkpoint" in lab(*words, code=2).stderr
    assert len(lab.runs()) == 1


@pytest.mark.slow
def test_gc_keeps_the_only_whole_save(lab):
    source = """
        import os, pathlib
        resumed = os.environ["LAB_RESUME_DIR"]
        folder = pathlib.Path("checkpoint-2" if resumed else "checkpoint-1")
        folder.mkdir()
        (folder / "weights.bin").write_text("ha" if resumed else "a whole save")
        exit("killed while in " + os.path.basename(resumed))
    """
    first = run_script(lab, source, code=1)
    resumed = lab.json("resume", first.id, code=1)
    assert resumed["reason"].endswith("killed while in checkpoint-1")
    assert "checkpoint-2" not in (resumed["checkpoint"] or "")
    lab("gc", "--yes")
    assert (first.dir / first.checkpoint).read_text() == "a whole save"


def test_gc_frees_the_saves_of_a_worse_run_and_none_of_its_other_files(lab):
    source = """
        import sys
        for name in ("model.pt", "policy_plot.svg", "attention.npz"):
            open(name, "w").write("1")
        print("score =", sys.argv[1])
    """
    worse, best = run_script(lab, source, 1), run_script(lab, source, 2)
    lab("gc", "--yes")
    assert {path.name for path in (worse.dir / "work").rglob("*.*")} == {"policy_plot.svg", "attention.npz"}
    assert (best.dir / best.checkpoint).is_file()


@pytest.mark.slow
@pytest.mark.parametrize(("saved_at", "taken"), [(99, "checkpoint.pt"), (1, "dqn_best.pt")])
def test_a_resume_takes_the_state_of_training_that_was_saved_with_a_best(lab, saved_at, taken):
    source = """
        import os, pathlib, time
        print("step=1 score=1 from", os.environ["LAB_RESUME_FROM"])
        now = time.time()
        for name, later in (("checkpoint.pt", AT), ("dqn_best.pt", 100)):
            pathlib.Path(name).write_text("weights")
            os.utime(name, (now + later, now + later))
    """.replace("AT", str(saved_at))
    first = run_script(lab, source)
    assert first.checkpoint.endswith("dqn_best.pt")
    assert run_script(lab, source, flags=["--resume", first.id]).resume["checkpoint"].endswith(taken)
