"""A tournament entry as the lab records it. It trains nothing, so it is not among the registered engines."""

from __future__ import annotations

from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.settings import Settings, setting
from engines.spec import Engine, Restoration, Values


class EntrySettings(Settings):
    player: str = setting(..., "A player, as `locate_player` names it")
    host: str = setting(..., "The server")
    port: int = setting(..., "Its port")
    games: int | None = setting(..., "How many to play; unset is until stopped")
    retries: int = setting(..., "Connections in a row that may fail")
    seed: int = setting(..., "Seeds a player that draws random numbers")


class Tournament(Engine[EntrySettings]):
    name = "tournament"
    job_module = "engines.tournament.job"

    @classmethod
    def model(cls, values: Values) -> type[EntrySettings]:
        return EntrySettings

    @property
    def objective(self) -> None:
        return None

    @property
    def headline(self) -> list[str]:
        return ["wins", "reply_ms_p99", "draws", "losses"]

    def task(self) -> dict[str, Any]:
        return {"server": [self.settings.host, self.settings.port]}

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        raise CheckpointError("a tournament entry has nothing to resume; run `lab compete` again")
