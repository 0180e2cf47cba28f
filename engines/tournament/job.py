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
from engines.tournament.notices import Notifier
from engines.tournament.protocol import Connection

reactor: Any = _reactor
# Server errors that reconnecting cannot fix, with their remedies.
FATAL_ERRORS = {
    "Authentication failed": f"check --token or {TOKEN_VARIABLE}",
    "wrong version": "upgrade lab-cockpit",
}
OUTCOMES = {"wins": "won", "draws": "drew", "losses": "lost", "aborted": "aborted at"}
SERVER_TIMEOUT_SECONDS = 60.0
# macOS calls it TCP_KEEPALIVE.
KEEPALIVE_IDLE = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None)
STABLE_CONNECTION_SECONDS = 600.0  # a connection that lasts this long resets the reconnect backoff


class Client(ReconnectingClientFactory):
    initialDelay = delay = 0.5
    factor, maxDelay = 2.0, 60

    def __init__(self, job: Job, contestant: Contestant) -> None:
        self.job, self.contestant = job, contestant
        self.token = os.environ[TOKEN_VARIABLE]
        self.notifier = Notifier(os.environ.get(NTFY_VARIABLE))
        self.failure: str | None = None
        self._address = "{host}:{port}".format_map(job.config)
        self._games: int | None = job.config["games"]
        self._connection: Connection | None = None
        self._connected_at: float | None = None
        self._shutting_down = False

    def buildProtocol(self, addr: Any) -> Connection:
        print(f"connected to {self._address}")
        self._connection, self._connected_at = Connection(self), time.monotonic()
        reactor.callLater(0, self._configure_socket, self._connection)
        return self._connection

    def _configure_socket(self, connection: Any) -> None:
        if connection.transport:
            connection.transport.setTcpNoDelay(True)
            # No data flows between games, so only keepalives detect a dead link (by default in two hours).
            connection.transport.setTcpKeepAlive(True)
            if KEEPALIVE_IDLE:
                sock = connection.transport.getHandle()
                sock.setsockopt(socket.IPPROTO_TCP, KEEPALIVE_IDLE, int(SERVER_TIMEOUT_SECONDS))

    def wants_another(self, playing: bool) -> bool:
        enough = self._games is not None and self.contestant.record["games"] + playing >= self._games
        return not (enough or self.job.stopping)

    def game_ended(self, outcome: str, score: str) -> None:
        self.resetDelay()
        print(f"game {self.contestant.record['games']}: {OUTCOMES[outcome]} {score}")
        self.report()
        if not self.wants_another(playing=False):
            self._shut_down()

    def report(self) -> None:
        self.job.report(self.contestant.steps, self.contestant.metrics(), log=False)

    def server_message(self, text: str, error: bool) -> None:
        print(f"server {'error' if error else 'says'}: {text.replace(self.token, '[token]')}")
        for marker, remedy in FATAL_ERRORS.items():
            if error and marker in text:
                self.fail(f"{self._address} refused us: {marker}; {remedy}")

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        self._shut_down()

    def _shut_down(self) -> None:
        if not self._shutting_down:
            self._shutting_down = True
            self.stopTrying()
            reactor.callLater(0.1, reactor.stop)  # time for the last answer to go out

    def clientConnectionLost(self, connector: Any, reason: Any) -> None:
        if self._connected_at and time.monotonic() - self._connected_at > STABLE_CONNECTION_SECONDS:
            self.resetDelay()
        if not self._shutting_down:
            self.contestant.record["reconnects"] += 1
            if not self.retries:
                self.notifier.send(f"lost the connection to {self._address}; trying again")
        self.clientConnectionFailed(connector, reason)

    def clientConnectionFailed(self, connector: Any, reason: Any) -> None:
        self._connection = self._connected_at = None
        cause = reason.getErrorMessage().rstrip(".")
        if self._shutting_down:
            return
        if self.retries >= self.job.config["retries"]:
            self.fail(
                f"gave up on {self._address} after {self.retries + 1} tries in a row without a finished game "
                f"({cause}); check the address and the server, or raise --retries"
            )
        else:
            self.retry(connector)
            print(f"no connection to {self._address} ({cause}); trying again in {self.delay:.0f} s")

    def poll(self) -> None:
        """Heartbeat, stop and timeout checks. On the reactor, so a hung player stops the heartbeat too."""
        self.job.warmed_up()
        connection: Any = self._connection
        if self.job.stopping and not (connection and connection.playing):
            self._shut_down()
        expecting_data = (
            connection and connection.transport and (connection.playing or not connection.auth_requested)
        )
        if expecting_data and time.perf_counter() - connection.last_received_at > SERVER_TIMEOUT_SECONDS:
            print("the server has gone silent; leaving it")
            connection.transport.abortConnection()


def compete(job: Job) -> dict[str, Any]:
    config = job.config
    player = load_player(config["player"])
    use_threads(1)
    seed_everything(config["seed"])
    client = Client(job, Contestant(player, config["seed"]))
    gc.freeze()  # a full collection through PyTorch's objects would delay a reply by tens of milliseconds
    job.begin()
    client.report()
    reactor.connectTCP(config["host"], config["port"], client)
    LoopingCall(client.poll).start(0.25)
    reactor.run(installSignalHandlers=False)
    client.report()
    summary = client.contestant.summary()
    client.notifier.send(f"{client.failure}; {summary}" if client.failure else summary)
    client.notifier.flush()
    if client.failure:
        raise JobError(f"{client.failure}; {summary}" if client.contestant.steps else client.failure)
    return {"summary": summary}
