"""The names by which a config or a command refers to the game and its players."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from engines.checkpoints import CheckpointError
from engines.util.files import user_path
from engines.util.references import is_factory

if TYPE_CHECKING:
    from engines.host import Host

HOCKEY, GYMNASIUM_ID = "hockey", "lab/Hockey-v0"
BOTS = ("weak", "strong")
BUILT_IN = (*BOTS, "random")
MIXED, SELF = "mixed", "self"
RATING, SELF_RATING = "rating", "self_rating"
PLAYERS = f"a player is {', '.join(BUILT_IN)}, a run, a checkpoint's path or module:factory"


def needs_no_checkpoint(name: str) -> bool:
    return name in BUILT_IN or is_factory(name)


def opponents_in(opponent: str | list[str]) -> list[str]:
    """The players that a value of `eval.opponent` stands for."""
    names = opponent if isinstance(opponent, list) else [opponent]
    return list(dict.fromkeys(player for name in names for player in (BOTS if name == MIXED else [name])))


def require_hockey(player: str, env_name: str) -> None:
    if env_name not in (HOCKEY, GYMNASIUM_ID):
        raise CheckpointError(f"{player} was trained on {env_name}; name a hockey player")


def locate_player(name: str, host: Host) -> str:
    """The name as a job needs it: a run becomes its checkpoint's path. Raises LookupError."""
    if name.lower() in BUILT_IN:
        return name.lower()
    if is_factory(name):
        return name
    path = user_path(name)
    for candidate in (path, host.folder / path):
        if candidate.is_file():
            return str(candidate.resolve())
    try:
        if path.parent.name == "checkpoints" and path.is_absolute():  # the workspace has moved
            moved = host.checkpoint_of(path.parents[1].name).with_name(path.name)
            if moved.is_file():
                return str(moved)
        return str(host.checkpoint_of(Path(name).name if path.is_dir() else name))
    except LookupError as error:
        raise LookupError(f"{error}; {PLAYERS}") from None


def short_name(player: str) -> str:
    """A checkpoint's run and file, which stay the same when the workspace moves."""
    path = Path(player)
    return f"{path.parents[1].name}/{path.name}" if path.parent.name == "checkpoints" else player
