"""Helpers for tests that drive the installed command and real processes."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

from engines.util.files import to_json
from lab.config.recipes import load_recipe
from lab.config.resolve import resolve
from lab.scheduling import control
from lab.scheduling.submit import prepare_submission, submit
from lab.store import queue
from lab.store.catalog import Catalog
from lab.store.workspace import Workspace

LAB = str(Path(sys.executable).with_name("lab"))
FIXTURES = Path(__file__).with_name("fixtures")
QUEUEING = ("run", "autopilot")

# Counts to train.total_timesteps, saves when asked to stop, and goes on from a checkpoint.
COUNTER = """
    import json, os, signal, sys, time
    from pathlib import Path

    lr, total, pause = float(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    source = os.environ["LAB_RESUME_FROM"]
    step = int(Path(source).read_text()) if source else 0
    print("starting at", step)
    while step < total and not stopping:
        step += 1
        print(json.dumps({"step": step, "score": lr * 10, "loss": 1 / step}))
        time.sleep(pause)
    Path(os.environ["LAB_CHECKPOINT_DIR"], "count.txt").write_text(str(step))
"""
SLOW = {"train.total_timesteps": 100_000, "train.pause": 0.05}


def eventually(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def flags(sets):
    return [word for name, value in sets.items() for word in ("--set", f"{name}={value}")]


class Bench:
    """A folder to work in, with a workspace inside."""

    def __init__(self, folder):
        self.folder = folder
        self.workspace = Workspace(folder / "work space")

    def one_at_a_time(self):
        """A new workspace would run as many as this machine holds. `settings` asks for that, or more."""
        if not self.workspace.settings_file.exists():
            self.settings(max_parallel=1)

    def __call__(self, *arguments, code=0, **options):
        if code != 2 and any(word in QUEUEING for word in arguments):
            self.one_at_a_time()
        done = subprocess.run(
            [LAB, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, code=0):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self(*arguments, "--json", code=code).stdout, parse_constant=refuse)

    def spawn(self, *arguments):
        if any(word in QUEUEING for word in arguments):
            self.one_at_a_time()
        command = [LAB, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, text=True, start_new_session=True, **pipes)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def settings(self, **values):
        self.write(
            self.workspace.settings_file, "".join(f"{k} = {json.dumps(v)}\n" for k, v in values.items())
        )

    def script(self, source=COUNTER, name="toy", top=""):
        """A baseline of the command engine, by name."""
        self.one_at_a_time()
        script = self.write(self.workspace.configs / f"{name}.py", source)
        command = [sys.executable, script.name, "{train.lr}", "{train.total_timesteps}", "{train.pause}"]
        config = f"""
            engine = "command"
            env_name = "{name}"
            command = {json.dumps([*command, "{train.seed}"])}
            objective = "score"
            {top}
            [train]
            lr = 0.01
            total_timesteps = 3
            pause = 0.0
            [knobs]
            "train.lr" = {{ min = 1e-5, max = 1.0, log = true }}
        """
        self.write(self.workspace.configs / f"{name}.toml", config)
        return name

    def resolve(self, config, sets=(), override=(), any_host=False):
        recipe = load_recipe(self.workspace, str(config)).setting(dict(sets)).overridden(dict(override))
        return resolve(self.workspace, recipe, any_host)

    def queue(self, config, sets=(), name=None):
        self.one_at_a_time()
        return submit(
            self.workspace, prepare_submission(Catalog(self.workspace), self.resolve(config, sets), name)
        ).id

    def runs(self):
        return Catalog(self.workspace).runs

    def run(self, run_id):
        return Catalog(self.workspace).get(run_id)

    def until(self, run_id, condition, timeout=90):
        return eventually(lambda: condition(run := self.run(run_id)) and run, timeout)

    def training(self, run_id):
        return self.until(run_id, lambda run: run.progress.steps > 0 or not run.active)

    def ended(self, run_id):
        return self.until(run_id, lambda run: not run.active)

    def train(self, config, sets=()):
        return self.ended(self.queue(config, sets))

    def processes(self, module):
        """This workspace's own processes of one kind."""
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if {module, os.fspath(self.workspace.root)} <= set(process.info["cmdline"] or ())
        ]


def metric_rows(run):
    return [json.loads(line) for line in (run.dir / "metrics.jsonl").read_text().splitlines()]


def record_run(bench, config="toy", sets=(), score=None, rows=(), log=b"", **fields):
    """A finished run's folder, written as the lab writes it, without the wait for its processes."""
    control.set_paused(bench.workspace, True)
    run = bench.run(bench.queue(config, sets))
    run.state, run.started_at, run.ended_at = "finished", run.created_at, run.created_at
    if score is not None:
        run.eval = {
            "episodes": 9,
            "metrics": {run.request.objective.metric: score},
            "intervals": {},
            "source": "evaluation",
        }
    for row in rows:
        run.progress.steps, run.progress.metrics = row["step"], run.progress.metrics | row
    for name, value in fields.items():
        owner = next(part for part in (run, run.request, run.launch, run.progress) if hasattr(part, name))
        setattr(owner, name, value)
    (run.dir / "metrics.jsonl").write_text("".join(to_json(row) + "\n" for row in rows))
    run.log.write_bytes(log)
    run.save()
    queue.remove(bench.workspace, run.id)
    control.set_paused(bench.workspace, False)
    return run


def run_script(bench, source, *arguments, flags=(), code=0):
    """The ended run of `lab run FLAGS -- python train.py ARGUMENTS`."""
    bench.write("train.py", source)
    done = bench("run", "--json", *flags, "--", sys.executable, "train.py", *arguments, code=code)
    return bench.run(json.loads(done.stdout)["run_id"])
