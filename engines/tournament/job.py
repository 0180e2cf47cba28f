"""Stays in the tournament through dropped connections, until its games are played or it is stopped."""

from __future__ import annotations

import gc
import os
import socket
import time
from typing import Any

from twisted.internet import reactor as _reactor
from twisted.internet.protocol import ReconnectingClientFactory
from twisted.internet.task import LoopingCall

from engines.hockey.players import load_player
from engines.runtime import Job, JobError, seed_everything, use_threads
from engines.tournament import NTFY_VARIABLE, TOKEN_VARIABLE
from engines.tournament.contestant import Contestant
from engines.tournament.notices import Notices
from engines.tournament.protocol import Connection

reactor: Any = _reactor
# Trying again cannot mend these.
REFUSALS = {
    "Authentication failed": f"check --token or {TOKEN_VARIABLE}",
    "wrong version": "upgrade lab-cockpit",
}
OUTCOMES = {"wins": "won", "draws": "drew", "losses": "lost", "aborted": "aborted at"}
SILENT_SECONDS = 60.0
# macOS has the second name.
KEEPALIVE_IDLE = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None)
STEADY_SECONDS = 600.0  # a connection that lasted this long is no part of a restart loop


class Entry(ReconnectingClientFactory):
    initialDelay = delay = 0.5
    factor, maxDelay = 2.0, 60

    def __init__(self, job: Job, contestant: Contestant) -> None:
        self.job, self.contestant = job, contestant
        self.token = os.environ[TOKEN_VARIABLE]
        self.notices = Notices(os.environ.get(NTFY_VARIABLE))
        self.failure: str | None = None
        self._address = "{host}:{port}".format_map(job.config)
        self._games: int | None = job.config["games"]
        self._connection: Connection | None = None
        self._connected_at: float | None = None
        self._leaving = False

    def buildProtocol(self, addr: Any) -> Connection:
        print(f"connected to {self._address}")
        self._connection, self._connected_at = Connection(self), time.monotonic()
        reactor.callLater(0, self._tune, self._connection)
        return self._connection

    def _tune(self, connection: Any) -> None:
        if connection.transport:
            connection.transport.setTcpNoDelay(True)
            # Waiting for a game is silent, so only keepalives show a dead link, by default after two hours.
            connection.transport.setTcpKeepAlive(True)
            if KEEPALIVE_IDLE:
                link = connection.transport.getHandle()
                link.setsockopt(socket.IPPROTO_TCP, KEEPALIVE_IDLE, int(SILENT_SECONDS))

    def wants_another(self, playing: bool) -> bool:
        enough = self._games is not None and self.contestant.record["games"] + playing >= self._games
        return not (enough or self.job.stopping)

    def game_ended(self, outcome: str, score: str) -> None:
        self.resetDelay()
        print(f"game {self.contestant.record['games']}: {OUTCOMES[outcome]} {score}")
        self.report()
        if not self.wants_another(playing=False):
            self._leave()

    def report(self) -> None:
        self.job.report(self.contestant.steps, self.contestant.metrics(), log=False)

    def told(self, text: str, error: bool) -> None:
        print(f"server {'error' if error else 'says'}: {text.replace(self.token, '[token]')}")
        for sign, remedy in REFUSALS.items():
            if error and sign in text:
                self.fail(f"{self._address} refused us: {sign}; {remedy}")

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        self._leave()

    def _leave(self) -> None:
        if not self._leaving:
            self._leaving = True
            self.stopTrying()
            reactor.callLater(0.1, reactor.stop)  # time for the last answer to go out

    def clientConnectionLost(self, connector: Any, reason: Any) -> None:
        if self._connected_at and time.monotonic() - self._connected_at > STEADY_SECONDS:
            self.resetDelay()
        if not self._leaving:
            self.contestant.record["reconnects"] += 1
            if not self.retries:
                self.notices.send(f"lost the connection to {self._address}; trying again")
        self.clientConnectionFailed(connector, reason)

    def clientConnectionFailed(self, connector: Any, reason: Any) -> None:
        self._connection = self._connected_at = None
        cause = reason.getErrorMessage().rstrip(".")
        if self._leaving:
            return
        if self.retries >= self.job.config["retries"]:
            self.fail(
                f"gave up on {self._address} after {self.retries + 1} tries in a row without a finished game "
                f"({cause}); check the address and the server, or raise --retries"
            )
        else:
            self.retry(connector)
            print(f"no connection to {self._address} ({cause}); trying again in {self.delay:.0f} s")

    def tend(self) -> None:
        """Runs in the loop that also plays, so a player that hangs still stops the heartbeat."""
        self.job.warmed_up()
        connection: Any = self._connection
        if self.job.stopping and not (connection and connection.playing):
            self._leave()
        awaited = connection and connection.transport and (connection.playing or not connection.greeted)
        if awaited and time.perf_counter() - connection.heard_at > SILENT_SECONDS:
            print("the server has gone silent; leaving it")
            connection.transport.abortConnection()


def compete(job: Job) -> dict[str, Any]:
    config = job.config
    player = load_player(config["player"])
    use_threads(1)
    seed_everything(config["seed"])
    entry = Entry(job, Contestant(player, config["seed"]))
    gc.freeze()  # a full collection through PyTorch's objects would delay a reply by tens of milliseconds
    job.begin()
    entry.report()
    reactor.connectTCP(config["host"], config["port"], entry)
    LoopingCall(entry.tend).start(0.25)
    reactor.run(installSignalHandlers=False)
    entry.report()
    summary = entry.contestant.summary()
    entry.notices.send(f"{entry.failure}; {summary}" if entry.failure else summary)
    entry.notices.flush()
    if entry.failure:
        raise JobError(f"{entry.failure}; {summary}" if entry.contestant.steps else entry.failure)
    return {"summary": summary}
