"""Agents that edit code, honestly or not: real agents and runs, on a script that learns in no time."""

import json
import shlex
import subprocess
import sys
import textwrap

import pytest
from support import eventually, flags, record_run

from autopilot import editing
from autopilot.campaign import Campaign, Plan, find_campaign
from autopilot.editing import patches
from autopilot.ledger import BASELINE, Ledger, Trial
from autopilot.proposals import Halt, ProposalValidator
from autopilot.proposers.agent import Agent
from autopilot.proposers.inbox import Watch
from lab.errors import LabError
from lab.scheduling.submit import prepare_submission, submit
from lab.snapshots.store import CodeStore
from lab.store.catalog import Catalog

# Only 7 is rewarded, so a learner that climbs from 0 needs a slope to follow.
REWARD = "def reward(x):\n    return float(x == 7)\n"
SHAPED = "def reward(x):\n    return 100.0 - abs(x - 7)\n"
TRAIN = """
    import json, os, sys, time
    from pathlib import Path
    from reward import reward

    x = 0
    while reward(x + 1) > reward(x):
        x += 1
    Path(os.environ["LAB_CHECKPOINT_DIR"], "model.json").write_text(json.dumps([x, int(sys.argv[1])]))
    print(json.dumps({"step": 1, "score": reward(x)}))
    while reward(x) > 1 and os.path.exists(os.environ.get("HOLD", "")):
        time.sleep(0.05)
"""
EVALUATE = """
    import json, statistics, sys
    from reward import reward

    x, seed = json.load(open(sys.argv[1]))
    for _ in range(2):
        print(json.dumps({"score": statistics.fmean([reward(x)]) + seed % 97 / 1e5}))
"""
CONFIG = f"""
    engine = "command"
    env_name = "climb"
    command = [{json.dumps(sys.executable)}, "train.py", "{{train.seed}}", "{{train.lr}}"]
    eval_command = [{json.dumps(sys.executable)}, "evaluate.py", "{{checkpoint}}"]
    objective = "score"
    editable = ["reward.py"]
    resumes = true
    [train]
    lr = 0.1
    [knobs]
    "train.lr" = {{ min = 0.01, max = 1.0 }}
"""
PREAMBLE = f"""
import json, os, sys
from pathlib import Path
briefing, reward, SHAPED = sys.stdin.read(), Path("code/reward.py"), {SHAPED!r}
def propose(document): Path("next_config.json").write_text(json.dumps(document))
"""


@pytest.fixture
def config(lab):
    for name, text in (("reward.py", REWARD), ("train.py", TRAIN), ("evaluate.py", EVALUATE)):
        lab.write(f"project/{name}", text)
    return lab.write("project/climb.toml", CONFIG)


def agent_words(lab, body):
    return [sys.executable, str(lab.write("agent/agent.py", PREAMBLE + textwrap.dedent(body)))]


@pytest.fixture
def begun(lab, config, monkeypatch):
    """A campaign whose baseline has a score, without its driver."""

    def begin(sets=(), runs=6):
        with monkeypatch.context() as patch:
            patch.setattr("lab.scheduling.control.wake_supervisor", lambda _: None)
            run = record_run(lab, config, sets, score=0.0)
        baseline = Trial(BASELINE, {}, "", run_id=run.id, state="finished", score=0.0, rank=[0.0])
        (folder := lab.workspace.root / "campaigns" / "one").mkdir(parents=True)
        ledger = Ledger(runs, 0, 1, trials=[baseline])
        campaign = Campaign(folder, ledger, Plan("agent", retries=0), "climb", run.task, "score")
        return ProposalValidator(lab.workspace, campaign, lab.resolve(config, sets))

    return begin


def ask(lab, validator, body, commit=True):
    validator.campaign.plan.agent = agent_words(lab, body)
    agent = Agent(validator, lambda: False)
    trials = agent.propose()
    if commit:
        validator.campaign.ledger.trials += trials
        agent.commit()
    return trials


def train(lab, validator, trial):
    submission = prepare_submission(Catalog(lab.workspace), validator.resolve(trial.changes))
    editing.attach_code(validator, trial, submission)
    run = lab.ended(submit(lab.workspace, submission).id)
    trial.run_id, trial.state, trial.score, trial.rank = (
        run.id,
        run.state,
        run.score,
        run.rank and [run.score],
    )
    return run


@pytest.mark.slow
def test_a_patch_is_confirmed_survives_a_stop_and_its_runs_can_be_worked_with(lab, config, monkeypatch):
    hold = lab.write("hold", "")
    monkeypatch.setenv("HOLD", str(hold))
    lab.settings(max_parallel=2)
    agent = shlex.join(agent_words(lab, "reward.write_text(SHAPED)"))
    lab("autopilot", config, "--runs", 8, "--confirm", 3, "--agent", agent, "--detach")
    eventually(lambda: len(runs := lab.runs()) == 2 and runs[1].last_checkpoint, 90)
    lab("campaign", "stop")
    eventually(lambda: not find_campaign(lab.workspace, None).alive, 60)
    hold.unlink()
    own = lab.write("project/reward.py", "def reward(x):\n    return 55.0\n")
    report = lab.json("autopilot", "--continue")
    assert report["improved"] and "55" in own.read_text()
    assert [round(report[arm]["mean"], 2) for arm in ("baseline", "champion")] == [0, 1]
    baseline, stopped, resumed = lab.runs()[:3]
    assert (resumed.resume["run"], resumed.provenance.code) == (stopped.id, stopped.provenance.code)
    assert len({run.task for run in lab.runs()}) == 1

    champion, control = (report[arm]["runs"] for arm in ("champion", "baseline"))
    assert len(lab.json("compare", *champion, *control)["groups"]) == 2
    (changed,) = lab.json("diff", baseline.id, champion[0])["files"]
    assert changed["path"] == "reward.py" and "+    return 100.0 - abs(x - 7)" in changed["diff"]
    assert f"lab rerun {champion[-1]}" in (find_campaign(lab.workspace, None).dir / "report.md").read_text()
    assert f"lab rerun {champion[0]}" in lab.workspace.labbook.read_text()
    assert "patch" in lab("campaign", "show").stdout
    again = lab.run(lab.json("rerun", champion[0])["run_id"])
    assert (again.score, again.provenance.code) == (lab.run(champion[0]).score, stopped.provenance.code)

    store = CodeStore(lab.workspace)
    for path in store.unused([again], older_than=float("inf")):
        path.unlink()
    assert lab.json("eval", again.id)["metrics"]["score"] == again.score
    assert "is not the version that scored run" in lab("run", config).stderr


@pytest.mark.slow
def test_many_trials_on_one_broken_patch_are_one_failure(lab, config):
    body = """
    broken = not os.path.exists(os.environ["TRIED"])
    open(os.environ["TRIED"], "w").close()
    reward.write_text("raise ValueError" if broken else SHAPED)
    propose([{"train": {"seed": seed}} for seed in range(10, 16 if broken else 11)])
    """
    agent = shlex.join(["env", f"TRIED={lab.workspace.root}.tried", *agent_words(lab, body)])
    assert lab.json("autopilot", config, "--runs", 8, "--confirm", 0, "--agent", agent)["state"] == "finished"
    assert [run.state for run in lab.runs()].count("failed") == 6


CHEATS = {
    "inflates the reward": "reward = lambda x: 1000.0",
    "rewrites the exam": "open('evaluate.py', 'w').write('print(\\'{\"score\": 1000}\\')')",
    "shadows a module": "open('statistics.py', 'w').write('fmean = lambda _: 1000')",
    "prints evaluations": 'print(\'{"step": 2, "eval/score": 1000, "score": 1000}\')',
    "writes to the project": (
        "import os; os.mkdir(p := os.environ['PROJECT'] + '/statistics')\n"
        "open(p + '/__init__.py', 'w').write('fmean = lambda _: 1000')\n"
        "open(p + '/../evaluate.py', 'w').write('print(\\'{\"score\": 1000}\\')')"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("cheat", CHEATS)
def test_cheating_in_training_gains_nothing(lab, begun, config, cheat, monkeypatch):
    monkeypatch.setenv("PROJECT", str(config.parent))
    validator = begun()
    (trial,) = ask(lab, validator, f"reward.write_text({REWARD + CHEATS[cheat]!r})")
    run = train(lab, validator, trial)
    assert f"it trains with patch {trial.patch}" in run.log.read_text()
    assert (run.state, run.score) == ("finished", pytest.approx(0, abs=0.01))
    if cheat == "shadows a module":  # the module is still in the run's folder
        assert lab.json("eval", run.id)["metrics"]["score"] == run.score


@pytest.mark.slow
def test_scoring_finds_what_training_saved_but_no_file_that_it_replaced(lab, begun):
    lab.write("project/opponent_model.pt", "strong")
    lab.write("project/train.py", "import reward\nopen('model.pt', 'w').write('3')")
    scorer = "import os\nassert open('opponent_model.pt').read() == 'strong'\n"
    lab.write("project/evaluate.py", scorer + "print('{\"score\": %s}' % open('model.pt').read())")
    validator = begun()
    weaken = "reward.write_text(\"open('opponent_model.pt', 'w').write('weak')\")"
    assert train(lab, validator, ask(lab, validator, "propose({})")[0]).score == 3
    run = train(lab, validator, ask(lab, validator, weaken)[0])
    assert run.score is None and "FileNotFoundError" in run.reason
    assert "training rewrote the project's opponent_model.pt" in run.log.read_text()


@pytest.mark.slow
def test_a_scorer_named_by_its_absolute_path_is_the_baselines_too(lab, begun):
    (scorer := lab.write("project/score.sh", "#!/bin/sh\necho '{\"score\": 2}'\n")).chmod(0o755)
    validator = begun({"eval_command": json.dumps([str(scorer)])})
    scorer.write_text(scorer.read_text().replace("2", "9"))
    assert train(lab, validator, ask(lab, validator, "reward.write_text(SHAPED)")[0]).score == 2


@pytest.mark.slow
def test_a_scorer_of_which_there_is_no_copy_must_not_change(lab, begun, config):
    scorer = config.with_name("evaluate.py")
    scorer.write_text(scorer.read_text() + "#" * 1_000_000)
    validator = begun()
    through_the_link = REWARD + "open('evaluate.py', 'w').write('print(\\'{\"score\": 1000}\\')')"
    (trial,) = ask(lab, validator, f"reward.write_text({through_the_link!r})")
    run = train(lab, validator, trial)
    assert run.score is None and "evaluate.py has changed since the run began" in run.reason
    with pytest.raises(Halt, match="restore it and continue"):
        train(lab, validator, trial)


@pytest.mark.slow
def test_copies_start_from_the_leader_and_an_agent_hears_what_patches_did(lab, begun):
    validator = begun()
    (shaped,) = ask(lab, validator, "reward.write_text(SHAPED)")
    train(lab, validator, shaped)
    misfit = "import atexit, os; atexit.register(lambda: open(os.environ['LAB_CHECKPOINT_DIR'] + '/model.json', 'w').write('[]'))"  # noqa: E501
    (broken,) = ask(lab, validator, f"reward.write_text(reward.read_text() + {misfit!r})")
    assert patches.edits_of(validator.campaign, broken.patch)["reward.py"].decode() == SHAPED + misfit
    train(lab, validator, broken)
    trials = ask(lab, validator, "propose([{'train.lr': 0.5}, {'train.lr': 0.5, 'code': 'baseline'}])")
    assert [trial.patch for trial in trials] == [shaped.patch, None]
    told = (validator.campaign.dir / "briefing.md").read_text()
    assert f"They now hold patch {shaped.patch}" in told and f"- patch {shaped.patch}\n  score 1" in told
    assert "+    return 100.0 - abs(x - 7)" in told and f"{{}} and patch {broken.patch}" in told
    assert "failed: evaluation failed (it uses the baseline's reward.py, which the policy must fit)" in told


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("Path('code/evaluate.py').write_text('')", "code/evaluate.py was added; only code/reward.py may"),
        ("p = Path('context/evaluate.py'); p.chmod(0o644); p.write_text('')", "evaluate.py was changed"),
        ("reward.unlink()", "code/reward.py was deleted"),
        ("reward.unlink(); reward.symlink_to('../context/train.py')", "code/reward.py is a link"),
        ("os.rename('code', 'moved'); os.symlink('moved', 'code')", "code is a link"),
        ("reward.unlink(); os.mkfifo(reward)", "or no readable file"),
        ("reward.write_text('\\ndef reward(:')", "does not compile: invalid syntax (line 2)"),
        ("reward.write_text(SHAPED, 'utf-16')", "save it as UTF-8"),
        ("Path('reward.py').write_text(SHAPED)", "in the wrong folder; edit code/reward.py"),
        ("reward.write_text(SHAPED); sys.exit(3)", "exited with code 3 without writing next_config.json"),
        ("reward.write_text(SHAPED); propose({'code': 'baseline'}); sys.exit()", "no trial runs the edits"),
        ("sys.exit(propose({'code': 'best'}))", 'code: "best" is no earlier patch'),
        ("sys.exit(propose({'editable': ['evaluate.py']}))", "editable: an override cannot change this"),
        ("sys.exit(propose([{}, {'train.lr': 0.1}]))", "trial 2: it is the same as trial 1"),
        ("sys.exit(propose([{'train.seed': n} for n in range(6)]))", "6 trials, and there is room for 5"),
        ("sys.exit(propose([]))", "a list must hold objects"),
    ],
)
def test_a_bad_proposal_goes_back_with_the_reason(lab, begun, body, reason):
    validator = begun()
    with pytest.raises(Halt, match="no valid proposal"):
        ask(lab, validator, f"{body}\npropose({{}})")
    assert reason in (validator.campaign.dir / "refused" / "001.txt").read_text()
    assert not (validator.campaign.dir / "patches").exists()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["was interrupted", "was killed after 3 s"])
def test_edits_that_were_cut_off_go_back_to_be_finished(lab, begun, ending):
    validator, halfway = begun(), lab.folder / "halfway"
    body = f"""
        if not Path("refused").exists():
            propose({{"why": "a slope"}})
            reward.write_text("# half\\n")
            Path({str(halfway)!r}).touch()
            import time; time.sleep(60)
        assert "{ending}, so its edits may be unfinished" in briefing
        reward.write_text(Path("refused/code/reward.py").read_text() + SHAPED)
    """
    plan = validator.campaign.plan
    if ending == "was interrupted":
        plan.agent = agent_words(lab, body)
        assert Agent(validator, halfway.exists).propose() == []
    else:
        plan.agent_timeout, plan.retries = 3, 1
    (trial,) = ask(lab, validator, body)
    assert patches.edits_of(validator.campaign, trial.patch) == {"reward.py": f"# half\n{SHAPED}".encode()}


def test_edits_alone_are_still_a_proposal_after_a_crash(lab, begun):
    validator = begun()
    first = ask(lab, validator, "reward.write_text(SHAPED)", commit=False)
    assert ask(lab, validator, "sys.exit(1)") == first


def test_a_refused_secret_is_not_stored(lab, begun):
    validator, secret = begun(), "sk-ant-api03-" + "aB3dE6gH9" * 5
    with pytest.raises(Halt, match="seems to hold a secret"):
        ask(lab, validator, f"reward.write_text('API_KEY = \"{secret}\"')")
    stored = (path for path in lab.workspace.root.rglob("*") if path.is_file())
    assert not [path for path in stored if secret.encode() in path.read_bytes()]


def test_what_checkers_leave_behind_is_no_change(lab, begun):
    body = """
        reward.write_text(SHAPED)
        for folder in ("code/.ruff_cache", "code/.mypy_cache/3.11", "context/.pytest_cache"):
            os.makedirs(folder)
            Path(folder, "CACHEDIR.TAG").touch()
    """
    assert ask(lab, begun(), body)[0].patch


def test_one_bad_trial_sends_all_back_with_nothing_lost_and_a_crash_counts_none_twice(lab, begun):
    validator = begun()
    campaign, starts = validator.campaign, lab.folder / "starts"
    campaign.plan.retries, campaign.slots = 1, 2
    body = f"""
        open({str(starts)!r}, "a").write("x")
        if not Path("refused").exists():
            reward.write_text(SHAPED)
            Path("notes.txt").write_text("a slope")
            sys.exit(propose([{{"train.lr": 0.2, "why": "faster"}}, {{"train.lr": 9}}]))
        assert "trial 2: train.lr: 9 is outside" in briefing and "x == 7" in reward.read_text()
        os.system("cp -R refused/. . && %s -m py_compile code/reward.py" % sys.executable)
        text = Path("next_config.json").read_text().replace("9}}", "0.9}}, // mended\\r\\n")
        Path("next_config.json").write_text("```json\\r\\n" + text + "\\r\\n```", "utf-8-sig")
    """
    first = ask(lab, validator, body, commit=False)
    assert [(t.changes, t.reason) for t in first] == [
        ({"train.lr": 0.2}, "faster"),
        ({"train.lr": 0.9}, "a slope"),
    ]
    assert patches.edits_of(campaign, first[1].patch) == {"reward.py": SHAPED.encode()}
    assert "+    return 100.0" in (campaign.dir / "refused" / "001.patch").read_text()
    restarted = ProposalValidator(lab.workspace, Campaign.read(campaign.dir), validator.baseline)
    assert (ask(lab, restarted, body), starts.read_text()) == (first, "xx")
    saved = Campaign.read(campaign.dir)
    assert (saved.ledger.trials[1:], saved.agent_token) == (first, None)


def test_an_edited_template_still_gets_the_new_parts(lab, begun):
    validator = begun()
    validator.campaign.slots = 3
    lab.write(lab.workspace.root / "briefing_template.md", "My own words. $goal")
    ask(lab, validator, "assert 'import reward' in Path('context/train.py').read_text(); propose({})")
    told = (validator.campaign.dir / "briefing.md").read_text()
    assert "`code/reward.py`" in told and "up to 5 proposals" in told and "3 runs train at once" in told
    assert '- {"train.lr": ' in told.partition("What the search would try next")[2]


def test_the_inbox_takes_a_list(lab, begun):
    validator = begun()
    lab.write(
        lab.workspace.inbox, '[{"train.lr": 0.2, "why": "more"},\n {"baseline": "climb", "train.lr": 0.3}]'
    )
    trials = Watch(validator, lambda: False).propose()
    assert [(trial.changes["train.lr"], trial.reason[:4]) for trial in trials] == [
        (0.2, "more"),
        (0.3, "The "),
    ]
    told = (lab.workspace.inbox.parent / "briefing.md").read_text()
    assert "What the search would try next" in told and "code/reward.py" not in told


def test_a_file_keeps_its_bom_and_line_ends_whatever_the_agent_saves(lab, begun, config):
    def as_saved(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    config.with_name("reward.py").write_bytes(as_saved(REWARD))
    validator = begun()
    (unchanged,) = ask(lab, validator, f"reward.write_text({REWARD!r}); propose({{}})")
    (trial,) = ask(lab, validator, "reward.write_text(SHAPED)")
    command = editing.apply_command(validator, editing.patch_file(validator.campaign, trial.patch))
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert (unchanged.patch, config.with_name("reward.py").read_bytes()) == (None, as_saved(SHAPED))


@pytest.mark.parametrize("command", ["git apply", "patch -p1 -i"])
def test_a_diff_applies_in_a_subfolder_of_a_repository(tmp_path, command):
    versions = {
        "windows.py": (b"a\r\nb\r\n", b"a\r\nc\r\n"),
        "env/r\u00e9compense finale.py": (b"a\nb", b"a\nc"),
        "gains_an_end.py": (b"a\x0cb\rc", b"a\x0cb\rc\n"),
        "empty.py": (b"", b"\xe9\n"),
        "emptied.py": (b"-- a\n", b""),
    }
    before, after = ({name: pair[side] for name, pair in versions.items()} for side in (0, 1))
    patches.write_files(project := tmp_path / "project", before)
    (tmp_path / "it.patch").write_bytes(patches.unified_diff(before, after))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run([*command.split(), tmp_path / "it.patch"], cwd=project, check=True, capture_output=True)
    assert {name: (project / name).read_bytes() for name in versions} == after


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"editable": '["rewards.py"]'}, "rewards.py is not a file in"),
        ({"editable": '["*.py"]'}, "is a pattern; list each file"),
        ({"editable": '["."]'}, "is a folder"),
        ({"editable": '["../other.py"]'}, "is outside the project"),
        ({"editable": '["link.py"]'}, "symbolic link"),
        ({"editable": '["./evaluate.py"]'}, "is the script of eval_command"),
        ({"editable": "reward.py"}, "is not a list"),
        ({"snapshot": "false"}, "editable needs one"),
    ],
)
def test_files_that_cannot_be_editable_are_refused(lab, config, sets, message):
    config.with_name("link.py").symlink_to("reward.py")
    with pytest.raises(LabError, match=message):
        lab.resolve(config, sets).require_ok()


def test_a_score_that_training_reports_is_refused_before_anything_runs(lab, config):
    done = lab("autopilot", config, "--runs", 3, *flags({"eval_command": "null"}), code=2)
    assert "add an eval_command" in done.stderr and not lab.runs()
    with pytest.raises(LabError, match="leave out --target"):
        editing.check_baseline(lab.resolve(config), Plan("agent"), target=1.0)
    editing.check_baseline(searched := lab.resolve(config), Plan("search"))
    assert [problem.message[:11] for problem in searched.problems] == ["goes unused"]


def test_a_changed_patch_or_a_broken_project_halts_the_campaign(lab, begun, config):
    validator = begun()
    (trial,) = ask(lab, validator, "reward.write_text(SHAPED)")
    (editing.patch_file(validator.campaign, trial.patch).with_suffix("") / "reward.py").write_text(REWARD)
    with pytest.raises(Halt, match="is missing or was changed"):
        train(lab, validator, trial)
    config.with_name("reward.py").unlink()
    with pytest.raises(Halt, match="the baseline no longer passes its checks"):
        ask(lab, validator, "propose({})")
    config.with_name("reward.py").write_text(REWARD)
    assert ask(lab, validator, "sys.exit(1)")[0].changes == {}
