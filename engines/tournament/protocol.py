"""The client's side of COMPRL's protocol. The server sends every request."""

from __future__ import annotations

import time
from typing import Any, ClassVar, Protocol

from twisted.protocols import amp

from engines.tournament.contestant import Contestant

VERSION = 1
Response = dict[str, Any]
Fields = list[tuple[bytes, amp.Argument]]


class Auth(amp.Command):
    response: ClassVar[Fields] = [(b"token", amp.String()), (b"version", amp.Integer())]


class Ready(amp.Command):
    response: ClassVar[Fields] = [(b"ready", amp.Boolean())]


class StartGame(amp.Command):
    arguments: ClassVar[Fields] = [(b"game_id", amp.String())]


class Step(amp.Command):
    arguments: ClassVar[Fields] = [(b"obv", amp.ListOf(amp.Float()))]
    response: ClassVar[Fields] = [(b"action", amp.ListOf(amp.Float()))]


class EndGame(amp.Command):
    arguments: ClassVar[Fields] = [(b"result", amp.Boolean()), (b"stats", amp.ListOf(amp.Float()))]


class Message(amp.Command):
    arguments: ClassVar[Fields] = [(b"msg", amp.String())]


class Error(amp.Command):
    arguments: ClassVar[Fields] = [(b"msg", amp.String())]


class Client(Protocol):
    """What a connection needs from its factory, which outlives reconnects."""

    token: str
    contestant: Contestant

    def wants_another(self, playing: bool) -> bool: ...

    def game_ended(self, outcome: str, score: str) -> None: ...

    def server_message(self, text: str, error: bool) -> None: ...

    def fail(self, reason: str) -> None: ...


class Connection(amp.AMP):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client, self._contestant = client, client.contestant
        self.auth_requested = self.playing = False
        self.last_received_at = time.perf_counter()

    def dataReceived(self, data: bytes) -> None:
        self.last_received_at, steps = time.perf_counter(), self._contestant.steps
        super().dataReceived(data)
        if self._contestant.steps > steps:
            self._contestant.reply_seconds.append(time.perf_counter() - self.last_received_at)

    @Auth.responder
    def authenticate(self) -> Response:
        self.auth_requested = True
        return {"token": self._client.token.encode(errors="surrogateescape"), "version": VERSION}

    @Ready.responder
    def ready(self) -> Response:
        """The server asks this before it reports the end of the current game."""
        return {"ready": self._client.wants_another(self.playing)}

    @StartGame.responder
    def start_game(self, game_id: bytes) -> Response:
        self.playing = True
        self._contestant.begin_game()
        return {}

    @Step.responder
    def step(self, obv: list[float]) -> Response:
        try:
            return {"action": self._contestant.act(obv)}
        except Exception as error:
            # Replying with an error would hang both players.
            self._client.fail(f"the player failed: {type(error).__name__}: {error}")
            return {"action": [0.0] * 4}

    @EndGame.responder
    def end_game(self, result: bool, stats: list[float]) -> Response:
        self.playing = False
        own, other = [*stats, 0, 0][:2]
        self._client.game_ended(self._contestant.end_game(result, own, other), f"{own:g}-{other:g}")
        return {}

    @Message.responder
    def message(self, msg: bytes) -> Response:
        self._client.server_message(msg.decode(errors="replace"), error=False)
        return {}

    @Error.responder
    def error(self, msg: bytes) -> Response:
        self._client.server_message(msg.decode(errors="replace"), error=True)
        return {}
