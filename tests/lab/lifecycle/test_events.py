"""`on_event` and desktop notifications, with real hooks and a real terminal."""

import json
import re
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace
from support import LAB, SLOW, alive, eventually, record_run
from terminal import Terminal

from lab.errors import LabError
from lab.lifecycle import events, finalize, hook, labelling
from lab.scheduling import control
from lab.system import desktop

PAGE = Path(__file__).parents[3] / "docs" / "events.md"
RECORD = ["sh", "-c", "cat >> events.jsonl"]


def received(lab, count):
    def lines():
        path = lab.workspace.root / "events.jsonl"
        return path.read_text().split("\n")[:-1] if path.exists() else []

    eventually(lambda: len(lines()) >= count, 60)
    delivered(lab)
    return list(map(json.loads, lines()))


def delivered(lab):
    eventually(lambda: not any(lab.workspace.internals.glob("events/*/*")), 60)


def test_a_hook_gets_the_ended_run_and_may_ask_the_lab(lab):
    lab.settings(on_event=["sh", "-c", "lab show latest --json > shown.json; cat >> events.jsonl"])
    done = lab("run", lab.script(), "--json", "--set", "train.lr=0.5", "--why", "faster")
    (event,) = received(lab, 1)
    run = json.loads(done.stdout)
    assert (event["event"], event["run"]) == ("run_finished", run)
    assert event["text"].startswith("toy finished: score 5") and run["run_id"][5:] in event["text"]
    assert json.loads((lab.workspace.root / "shown.json").read_text())["state"] == "finished"
    assert "\x1b]" not in done.stdout + done.stderr


def test_each_cancelled_run_is_told_once_with_its_newest_labels(lab):
    lab.settings(on_event=RECORD)
    control.set_paused(lab.workspace, True)
    secret = "a1b2c3d4e5f6a7b8c9d0"
    ids = [lab.queue(lab.script(), {"train.lr": 0.5, "environ.API_KEY": secret}) for _ in range(6)]
    runs = lab.runs()
    labelling.tag(lab.workspace, ids, ["late"], [])
    control.stop_all(lab.workspace, runs, "enough")
    assert len(lab.processes("lab.lifecycle.hook")) < len(ids)
    finalize.close(lab.workspace, runs[0], "stopped")
    told = received(lab, 6)
    assert [(one["event"], one["run"]["run_id"], one["run"]["tags"]) for one in told] == [
        ("run_stopped", run_id, ["late"]) for run_id in ids
    ]
    assert all("cancelled" in one["text"] and secret not in one["text"] for one in told)


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        (["no-such-hook"], "cannot start no-such-hook"),
        (
            ["sh", "-c", "echo no route to $0; exit 3", "https://example.invalid/topic"],
            r"code 3: no route to \*+$",
        ),
        (["head", "-c", "5000000", "/dev/zero"], "printed 5 MB"),
    ],
)
def test_a_bad_hook_costs_a_warning(lab, command, warning):
    run = record_run(lab, lab.script(), score=1.0)
    lab.settings(on_event=command)
    events.post_for_run(lab.workspace, run.dir)
    delivered(lab)
    assert re.search(f"warning: on_event: .*{warning}", run.log.read_text())


def test_hooks_that_hang_are_few_at_a_time_and_killed_with_their_children(lab, monkeypatch):
    runs = [record_run(lab, lab.script(), score=1.0) for _ in range(3)]
    lab.settings(on_event=["sh", "-c", "sleep 300 & echo $! >> pids; wait"], on_event_seconds=0.7)
    monkeypatch.setattr(hook, "_wake", lambda _: None)
    monkeypatch.setattr(hook, "MAX_AT_ONCE", 2)
    monkeypatch.setattr(hook, "HEAD_START_SECONDS", 0.01)
    call, under_way = hook._call, []

    def counted(*arguments):
        under_way.append(len(list(lab.workspace.internals.glob("events/*/*.taken"))))
        return call(*arguments)

    monkeypatch.setattr(hook, "_call", counted)
    for run in runs:
        events.post_for_run(lab.workspace, run.dir)
    hook.finish(lab.workspace)
    assert len(under_way) == 3 and max(under_way) <= 2
    assert all("on_event: sh was killed after 0.7 s" in run.log.read_text() for run in runs)
    pids = (lab.workspace.root / "pids").read_text().split()
    eventually(lambda: not any(alive(int(pid)) for pid in pids))


@pytest.mark.parametrize("value", ["notify-send done", ["curl", 3], [""]])
def test_a_command_that_is_no_list_of_words_is_explained(lab, value):
    lab.settings(on_event=value)
    with pytest.raises(LabError, match=r'write on_event = \["program", "argument"\]'):
        lab.workspace.settings()


@pytest.mark.slow
def test_a_hanging_hook_holds_up_no_run_and_a_stall_and_a_lost_runner_are_told(lab):
    wait = "cat >> events.jsonl; until [ -e go ]; do sleep 0.1; done"
    lab.settings(on_event=["sh", "-c", wait], on_event_seconds=200, stall_warn_seconds=0.5)
    lab("run", lab.script())
    frozen = lab.training(lab.queue("toy", SLOW))
    psutil.Process(frozen.launch.job_pid).children()[0].suspend()
    eventually(lambda: "run_stalled" in (lab.workspace.root / "events.jsonl").read_text())
    psutil.Process(frozen.launch.pid).kill()
    lab("wait", frozen.id, code=1)
    (lab.workspace.root / "go").touch()
    assert [one["event"] for one in received(lab, 3)] == ["run_finished", "run_stalled", "run_lost"]


@pytest.mark.slow
def test_a_campaign_tells_when_it_asks_waits_and_ends(lab):
    lab.settings(on_event=RECORD)
    lab("autopilot", lab.script(), "--runs", 2, "--ask", "--proposer", "watch", "--detach")
    received(lab, 2)
    lab.workspace.inbox_notes.write_text("a bolder step")
    lab.workspace.inbox.write_text('{"train.lr": 0.5}')
    assert "asks to approve run 2: lr 0.5; a bolder step" in received(lab, 3)[2]["text"]
    lab("campaign", "approve")
    told = received(lab, 5)
    names = "run_finished campaign_waits campaign_asks run_finished campaign_finished"
    assert [one["event"] for one in told] == names.split()
    assert told[-1]["campaign"] == lab.json("campaign")


@pytest.fixture
def server(monkeypatch):
    """Its address, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(200)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}/topic", requests
        listening.shutdown()


@pytest.mark.parametrize("service", ["ntfy", "slack"])
def test_the_manuals_examples_post_a_run_and_skip_a_campaigns(lab, server, monkeypatch, service):
    address, requests = server
    section = PAGE.read_text().lower().index(f"### {service}")
    settings, script = re.findall(r"```\w+\n(.*?)```", PAGE.read_text()[section:], re.DOTALL)[:2]
    command = tomllib.loads(settings.replace("https://ntfy.sh/your-topic", address))["on_event"]
    assert "https:" not in script + " ".join(command)
    monkeypatch.setenv("HOME", str(lab.write(".slack-webhook", address + "\n").parent))
    lab.write(lab.workspace.root / command[1], script)
    skipped = record_run(lab, lab.script(), score=1.0)
    skipped.request = replace(skipped.request, campaign="one")
    skipped.save()
    run = record_run(lab, state="failed", reason="loss > 9 \u2192 <stop>")
    lab.settings(on_event=[sys.executable, *command[1:]])
    for each in (skipped, run):
        events.post_for_run(lab.workspace, each.dir)
    delivered(lab)
    ((headers, body),) = requests
    text = events.of_run(run).text
    if service == "ntfy":
        assert (body, headers["Priority"]) == (text, "high")
    else:
        assert json.loads(body) == {"text": text.replace("<", "&lt;").replace(">", "&gt;")}
        assert headers["Content-Type"] == "application/json"
    assert "warning" not in run.log.read_text() + skipped.log.read_text()


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"TERM": "xterm-256color"}, "\x1b]9;lab: done, ok\a"),
        ({"TERM": "xterm-kitty"}, "\x1b]99;;lab: done, ok\x1b\\"),
        ({"TERM_PROGRAM": "WezTerm", "VTE_VERSION": "1"}, "\x1b]777;notify;lab;done, ok\a"),
        ({"TMUX": "1", "KITTY_WINDOW_ID": "1"}, "\x1bPtmux;\x1b\x1b]99;;lab: done, ok\x1b\x1b\\\x1b\\\a"),
        ({"TERM_PROGRAM": "Apple_Terminal"}, "\a"),
        ({"TERM": "dumb"}, ""),
    ],
)
def test_each_terminal_gets_its_own_sequence_with_plain_text(environment, expected):
    assert desktop.sequence("done;\n\x1b[31mok\a\x9c", "auto", environment) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "notify", "told"),
    [
        ("run toy --headless --seeds 2", "osc9", b"2 runs: 2 finished"),
        ("autopilot toy --runs 1", "osc9", b"toy campaign finished: score 0.1"),
        ("run toy --headless", False, None),
    ],
)
def test_a_command_on_a_terminal_notifies_once_and_shows_a_hooks_failure(lab, arguments, notify, told):
    lab.script()
    lab.settings(notify=notify, on_event=["./missing"])
    output = b""
    with Terminal([LAB, *arguments.split()]) as terminal:
        while (data := terminal.read()) or terminal.process.poll() is None:
            output += data
        output += terminal.read()
    assert [told in text for text in re.findall(rb"\x1b]9;lab: (.*?)\a", output)] == [True] * bool(told)
    assert b"on_event: cannot start ./missing" in output
