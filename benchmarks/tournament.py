"""Plays 20 games against the strong bot on a real COMPRL server, which is killed and restarted halfway.

    python benchmarks/tournament.py COMPRL_CHECKOUT CHECKPOINT

The `comprl` and `hockey` packages must be importable.
"""

from __future__ import annotations

import secrets
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from common import lab, scratch_workspace

GAMES, LOOPBACK = 20, "127.0.0.1"
SERVER_CONFIG = """
[comprl]
port = {port}
server_update_interval = 0.2
log_level = "WARNING"
game_path = "{checkout}/comprl-hockey-game/hockey_game.py"
game_class = "HockeyGame"
database_path = "{folder}/server.db"
data_dir = "{folder}"

[comprl.matchmaking]
match_quality_threshold = 0.0
"""


def serve() -> None:
    """The server has no setting for its address, and would listen on every interface."""
    from comprl.server.__main__ import main
    from twisted.internet import reactor

    reactor.listenTCP = partial(reactor.listenTCP, interface=LOOPBACK)
    main()


def enrol(database: Path) -> list[str]:
    from comprl.server.data import UserData, init_engine
    from comprl.server.data.models import create_database_tables

    create_database_tables(str(database))
    init_engine(database)
    tokens = [secrets.token_hex(16) for _ in range(2)]
    for number, token in enumerate(tokens):
        UserData.add(f"player{number}", secrets.token_hex(8), token)
    return tokens


def await_games(run_id: str, games: int) -> Any:
    while (run := lab("show", run_id))["state"] in ("queued", "running"):
        if run["metrics"].get("games", 0) >= games:
            break
        time.sleep(1)
    return run


def main(checkout: str, checkpoint: str) -> None:
    with scratch_workspace() as folder, socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        port, config = probe.getsockname()[1], folder / "server.toml"
        probe.close()
        config.write_text(SERVER_CONFIG.format(port=port, checkout=Path(checkout).resolve(), folder=folder))
        tokens = enrol(folder / "server.db")
        start_server = partial(subprocess.Popen, [sys.executable, __file__, "--config", config])
        server, entry = start_server(), ["--detach", "--server-url", LOOPBACK, "--server-port", port]
        rival = lab("compete", "strong", *entry, "--token", tokens[0])["run_id"]
        try:
            ours = lab("compete", checkpoint, *entry, "--token", tokens[1], "--games", GAMES)["run_id"]
            before = await_games(ours, GAMES // 2)["metrics"].get("games")
            server.kill()
            server.wait()
            server = start_server()
            run = await_games(ours, GAMES + 1)
        finally:
            lab("stop", rival)
            server.kill()
        with closing(sqlite3.connect(folder / "server.db")) as database:
            (stored,) = database.execute("select count(*) from games").fetchone()
        files = [path for path in folder.glob("*/**/*") if path.is_file()]
        leaks = sum(token.encode() in path.read_bytes() for path in files for token in tokens)
    metrics = run["metrics"]
    print(f"{run['state']} {metrics['games']:g} games ({stored} in the server's records): {run['summary']}")
    print(f"server killed after game {before:g}; {metrics['reconnects']:g} reconnection(s)")
    print(
        f"{run['steps']:,} replies: median {metrics['reply_ms']:.2f} ms, p99 {metrics['reply_ms_p99']:.2f} ms"
    )
    print(f"a token is in {leaks} of the workspace's {len(files)} files")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--config", _]:
            serve()
        case [checkout, checkpoint]:
            main(checkout, checkpoint)
        case _:
            sys.exit(__doc__)
