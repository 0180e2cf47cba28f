"""Resolves a hockey player that is named on the command line."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from engines.checkpoints import CheckpointError
from engines.hockey import spec as hockey
from engines.hockey.player_names import locate_player
from engines.host import Host
from lab.cli import completers
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.store.catalog import checkpoint_of

Player = Annotated[str, Parameter(completer=completers.runs)]


def find_player(player: str) -> str:
    host = Host(Path.cwd(), checkpoint_of=partial(checkpoint_of, current_workspace()))
    try:
        hockey.check_player(found := locate_player(player, host))
    except (CheckpointError, LookupError) as error:
        raise LabError(str(error)) from None
    return found
