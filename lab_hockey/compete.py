"""`lab compete`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from engines.hockey.player_names import HOCKEY
from engines.host import Host
from engines.tournament import NTFY_VARIABLE, TOKEN_VARIABLE
from engines.tournament.spec import EntrySettings, Tournament
from lab.analysis.evaluate import fresh_seed
from lab.cli.common import Count, Json
from lab.cli.run import Detach, Headless, Name, start
from lab.cli.workspace_flag import current_workspace
from lab.config.recipes import Recipe
from lab.config.resolve import Config
from lab.errors import LabError
from lab.parsing.documents import Document
from lab.scheduling import control
from lab.scheduling.submit import prepare_submission
from lab.store.workspace import LOCAL
from lab_hockey.players import Player, find_player


def compete(
    player: Player,
    /,
    *,
    server_url: str | None = None,
    server_port: str | None = None,
    token: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    games: Count = None,
    retries: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 15,
    ntfy: str | None = None,
    name: Name = None,
    headless: Headless = False,
    detach: Detach = False,
    as_json: Json = False,
) -> int:
    """Play hockey on a COMPRL tournament server.

    For example:

        lab compete best --server-url localhost --server-port 65335

    Parameters
    ----------
    player
        A run, a checkpoint, `weak`, `strong` or `module:factory`.
    server_url
        The server's host name or address; or set COMPRL_SERVER_URL.
    server_port
        Or set COMPRL_SERVER_PORT.
    token
        Better, set COMPRL_ACCESS_TOKEN. The protocol sends it in clear.
    games
        How many to play. The default is to go on until stopped.
    retries
        Give up after this many connections in a row without a finished game.
    ntfy
        An ntfy topic, or its full address, to tell of lost connections and the end; or set LAB_NTFY.
    """
    host = _required(server_url, "--server-url", "COMPRL_SERVER_URL")
    port = _required(server_port, "--server-port", "COMPRL_SERVER_PORT")
    secrets = {TOKEN_VARIABLE: _required(token, "--token", TOKEN_VARIABLE)}
    if not re.fullmatch(r"[\w.-]+", host):
        raise LabError(
            "--server-url must be a bare host name or IPv4 address; leave out any scheme, port and path"
        )
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise LabError(f"--server-port {port} is not a port; give a number from 1 to 65535")
    if topic := ntfy or os.environ.get(NTFY_VARIABLE):
        if not re.fullmatch(r"[\w-]{1,64}|https?://\S+/[\w-]{1,64}", topic, re.ASCII):
            raise LabError(
                "--ntfy is not a topic; give letters, digits, - and _, or a topic's whole http(s) address"
            )
        secrets[NTFY_VARIABLE] = topic
    entry = {"player": find_player(player), "host": host, "port": port, "games": games, "retries": retries}
    values = {"engine": Tournament.name, "env_name": HOCKEY, **entry, "seed": fresh_seed(None)}
    recipe = Recipe(f"compete {Path(player).name}", Path.cwd(), Document("lab compete", values))
    config = Config(recipe, Host(Path.cwd()), [], Tournament(EntrySettings.model_validate(values)))
    workspace = current_workspace()
    submission = prepare_submission(control.open_catalog(workspace), config, name, on=LOCAL)
    submission.kind, submission.secrets = "compete", secrets
    return start(workspace, [submission], headless, detach, as_json)


def _required(given: str | None, flag: str, variable: str) -> str:
    if not (value := (given or os.environ.get(variable, "")).strip()):
        raise LabError(f"{flag} is missing, and has no default; give it, or set {variable}")
    return value
