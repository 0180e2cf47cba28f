"""Air hockey. Importing this registers `lab/Hockey-v0` with Gymnasium."""

import gymnasium

from engines.envs.hockey.rules import Mode
from engines.envs.hockey.single import BasicOpponent, HockeyEnv, HockeyEnv_BasicOpponent

__all__ = ["BasicOpponent", "HockeyEnv", "HockeyEnv_BasicOpponent", "Mode"]

gymnasium.register("lab/Hockey-v0", f"{__name__}:HockeyEnv_BasicOpponent", kwargs={"truncate_draws": True})
