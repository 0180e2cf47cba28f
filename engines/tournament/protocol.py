"""The client's side of COMPRL's protocol. Only the server asks."""

from __future__ import annotations

import time
from typing import Any, ClassVar, Protocol

from twisted.protocols import amp

from engines.tournament.contestant import Contestant

VERSION = 1
Answer = dict[str, Any]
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


class Entry(Protocol):
    """Whoever keeps the player in the tournament."""

    token: str
    contestant: Contestant

    def wants_another(self, playing: bool) -> bool: ...

    def game_ended(self, outcome: str, score: str) -> None: ...

    def told(self, text: str, error: bool) -> None: ...

    def fail(self, reason: str) -> None: ...


class Connection(amp.AMP):
    def __init__(self, entry: Entry) -> None:
        super().__init__()
        self._entry, self._contestant = entry, entry.contestant
        self.greeted = self.playing = False
        self.heard_at = time.perf_counter()

    def dataReceived(self, data: bytes) -> None:
        self.heard_at, steps = time.perf_counter(), self._contestant.steps
        super().dataReceived(data)
        if self._contestant.steps > steps:
            self._contestant.reply_seconds.append(time.perf_counter() - self.heard_at)

    @Auth.responder
    def authenticate(self) -> Answer:
        self.greeted = True
        return {"token": self._entry.token.encode(errors="surrogateescape"), "version": VERSION}

    @Ready.responder
    def ready(self) -> Answer:
        """Asked before the game that is ending is reported."""
        return {"ready": self._entry.wants_another(self.playing)}

    @StartGame.responder
    def start_game(self, game_id: bytes) -> Answer:
        self.playing = True
        self._contestant.begin_game()
        return {}

    @Step.responder
    def step(self, obv: list[float]) -> Answer:
        try:
            return {"action": self._contestant.act(obv)}
        except Exception as error:
            # An error as the answer would hang both players.
            self._entry.fail(f"the player failed: {type(error).__name__}: {error}")
            return {"action": [0.0] * 4}

    @EndGame.responder
    def end_game(self, result: bool, stats: list[float]) -> Answer:
        self.playing = False
        own, other = [*stats, 0, 0][:2]
        self._entry.game_ended(self._contestant.end_game(result, own, other), f"{own:g}-{other:g}")
        return {}

    @Message.responder
    def message(self, msg: bytes) -> Answer:
        self._entry.told(msg.decode(errors="replace"), error=False)
        return {}

    @Error.responder
    def error(self, msg: bytes) -> Answer:
        self._entry.told(msg.decode(errors="replace"), error=True)
        return {}
