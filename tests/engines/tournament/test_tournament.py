"""The client against scripted servers on loopback."""

import gzip
import http.server
import json
import socket
import struct
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from support import FIXTURES
from twisted.internet.testing import StringTransport
from twisted.protocols import amp

from engines.envs.hockey import HockeyEnv
from engines.hockey.players import Player, load_player
from engines.tournament.contestant import Contestant
from engines.tournament.protocol import Connection

TOKEN = "dummy-token-a"
FLOATS = amp.ListOf(amp.Float())


def recording(direction):
    lines = gzip.decompress((FIXTURES / "comprl_exchange.jsonl.gz").read_bytes()).splitlines()
    chunks = map(json.loads, lines)
    return b"".join(bytes.fromhex(chunk["hex"]) for chunk in chunks if chunk["direction"] == direction)


def request(command, tag=1, **fields):
    encoded = {
        name.encode(): FLOATS.toString(v) if isinstance(v, list) else str(v).encode()
        for name, v in fields.items()
    }
    return amp.AmpBox({b"_ask": b"%x" % tag, b"_command": command.encode(), **encoded}).serialize()


def kick_offs(count):
    env = HockeyEnv()
    return [env.reset(seed=seed)[0].tolist() for seed in range(count)]


class Server:
    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(150)
        self.flags = [
            "--server-url",
            "127.0.0.1",
            "--server-port",
            self.listener.getsockname()[1],
            "--token",
            TOKEN,
        ]

    @contextmanager
    def accept(self):
        with self.listener.accept()[0] as self.link, self.link.makefile("rb") as self.incoming:
            self.link.settimeout(30)
            self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield

    def answer(self):
        def field():
            return self.incoming.read(*struct.unpack("!H", self.incoming.read(2)))

        return {key: field() for key in iter(field, b"")}

    def ask(self, command, **fields):
        self.link.sendall(request(command, **fields))
        return self.answer()

    def begin_game(self, rounds):
        assert self.ask("Auth")[b"token"] == TOKEN.encode()
        assert self.ask("Ready")[b"ready"] == b"True"
        self.ask("StartGame", game_id="0" * 16)
        for seen in kick_offs(rounds):
            assert len(FLOATS.fromString(self.ask("Step", obv=seen)[b"action"])) == 4


@pytest.fixture
def server():
    with (made := Server()).listener:
        yield made


@pytest.fixture
def ntfy():
    notices = []

    class Topic(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append((self.path, self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Topic) as topics:
        threading.Thread(target=topics.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{topics.server_port}/my-topic", notices=notices)
        topics.shutdown()


def answers_to(*pieces):
    entry = SimpleNamespace(
        token=TOKEN, contestant=Contestant(load_player("strong"), 0), wants_another=lambda _: True
    )
    connection, transport = Connection(entry), StringTransport()
    connection.makeConnection(transport)
    for piece in pieces:
        connection.dataReceived(piece)
    return transport.value()


def test_a_message_may_be_split_at_any_byte():
    sent = request("Auth") + request("Ready", 2) + request("Step", 3, obv=kick_offs(1)[0])
    whole = answers_to(sent)
    assert [box[b"_answer"] for box in amp.parseString(whole)] == [b"1", b"2", b"3"]
    assert all(answers_to(sent[:cut], sent[cut:]) == whole for cut in range(1, len(sent)))


def test_a_player_is_reset_at_each_round_and_its_actions_are_always_valid():
    firsts = []

    def act(observations, games, first):
        firsts.append(bool(first[0]))
        return np.float32([[np.nan, np.inf, -7, 0.5]])

    contestant, (one, two) = Contestant(Player(lambda *_: SimpleNamespace(act=act)), 0), kick_offs(2)
    moved, holding = [-2.9, *one[1:]], [*two[:16], 7, 0]
    contestant.begin_game()
    actions = [contestant.act(seen) for seen in (one, one, moved, holding, two, one, [float("nan")] * 18)]
    assert firsts[1:] == [True, False, False, True, False, True, False]
    assert actions == [[0, 1, -1, 0.5]] * 7
    assert contestant.end_game(False, 0, 1) == "aborted"
    contestant.act(two)
    assert [contestant.end_game(False, 1, goals) for goals in (1, 2)] == ["draws", "losses"]


def test_there_is_no_default_server(lab, monkeypatch):
    monkeypatch.delenv("COMPRL_SERVER_URL", raising=False)
    assert "COMPRL_SERVER_URL" in lab("compete", "weak", "--server-port", 1, "--token", TOKEN, code=2).stderr


@pytest.mark.slow
def test_the_recorded_exchange_is_answered_alike(lab, server):
    run_id = lab.json("compete", "strong", "--games", 2, "--detach", *server.flags)["run_id"]
    sent, recorded = recording("server_to_client"), amp.parseString(recording("client_to_server"))
    cuts = sorted({*range(300), *np.random.default_rng(0).integers(len(sent), size=3000).tolist()})
    with server.accept():
        for start, end in zip(cuts, [*cuts[1:], None], strict=True):
            server.link.sendall(sent[start:end])
        for theirs in recorded:
            ours = server.answer()
            if b"action" in theirs:
                # The third is the bot's turn, which follows a phase of its own.
                actions = (np.delete(FLOATS.fromString(box.pop(b"action")), 2) for box in (ours, theirs))
                assert next(actions) == pytest.approx(next(actions), abs=1e-4)
            assert ours == theirs
        lab("stop", run_id)
        run = lab.ended(run_id)
    assert (
        run.state,
        run.progress.metrics["wins"],
        run.progress.metrics["goals_for"],
        run.progress.steps,
    ) == ("stopped", 1, 2, 200)


@pytest.mark.slow
def test_it_comes_back_after_a_drop_and_keeps_its_secrets(lab, server, ntfy):
    run_id = lab.json("compete", "weak", "--games", 1, "--ntfy", ntfy.url, "--detach", *server.flags)[
        "run_id"
    ]
    with server.accept():
        server.begin_game(rounds=2)
        server.ask("Message", msg=f"hello {TOKEN}")
        server.link.sendall(request("Step", obv=kick_offs(1)[0])[:40])
    with server.accept():
        server.begin_game(rounds=4)
        assert server.ask("Ready")[b"ready"] == b"False"
        server.ask("EndGame", result=False, stats=[1.0, 1.0])
        run = lab.ended(run_id)
    assert (run.state, run.progress.metrics["draws"], run.progress.metrics["reconnects"]) == (
        "finished",
        1,
        1,
    )
    assert "won 0, drew 1, lost 0" in lab.json("labbook")[-1]["outcome"]
    assert [(path, text[:13]) for path, text in ntfy.notices] == [
        ("/my-topic", "lost the conn"),
        ("/my-topic", "won 0, drew 1"),
    ]
    written = b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())
    assert TOKEN.encode() not in written
    assert b"my-topic" not in written
    assert "no latest run" in lab("show", "latest", code=2).stderr


@pytest.mark.slow
def test_a_bad_token_fails_at_once_and_a_restart_loop_in_the_end(lab, server):
    client = lab.spawn("compete", "weak", *server.flags)
    with server.accept():
        server.ask("Auth")
        server.link.sendall(request("Error", msg="Authentication failed"))
    assert "check --token" in client.communicate(timeout=60)[0]
    assert client.returncode == 1

    client = lab.spawn("compete", "weak", "--retries", 2, *server.flags)
    for _ in range(3):
        with server.accept():
            server.begin_game(rounds=1)
    assert "after 3 tries in a row" in client.communicate(timeout=60)[0]
    assert client.returncode == 1
