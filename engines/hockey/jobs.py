"""The hockey jobs that work with players of any engine: `watch` and `league`."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from engines.checkpoints import Checkpoint
from engines.common.playback import PlayEpisode, show
from engines.envs.hockey.scene import rink_scene
from engines.hockey import ratings
from engines.hockey.evaluation import match_settings_for, opponents_for, player_for
from engines.hockey.matches import Match, MatchSettings, play, record_of
from engines.hockey.player_names import short_name
from engines.hockey.players import load_player
from engines.runtime import Job, seed_everything
from engines.util.scenes import Scene

STEPS_PER_SCENE = 2


def watch(job: Job) -> None:
    opponents, seeds = opponents_for(job.config), itertools.count(job.arguments["seed"])

    def load(checkpoint: Checkpoint) -> PlayEpisode:
        player, tally = player_for(job.config, str(checkpoint.path)), Counter[int]()
        match_settings = match_settings_for(job.config, player)
        watched = "the policy" if checkpoint.path.is_absolute() else str(checkpoint.path)
        matches = itertools.cycle(
            [
                (short_name(name), Match(player, opponent or player, match_settings, 1, next(seeds)))
                for name, opponent in opponents.items()
            ]
        )

        def game() -> Iterator[Scene]:
            name, match = next(matches)

            def scene() -> Scene:
                caption = f"won {tally[1]}, drew {tally[0]}, lost {tally[-1]}"
                seen = match.games.observations[0, match.results["side"][0]]
                return rink_scene(seen, caption, STEPS_PER_SCENE, (watched, f"v {name}"))

            yield from (scene() for _ in itertools.islice(match.round(), 0, None, STEPS_PER_SCENE))
            tally[int(match.results["winner"][0])] += 1
            yield scene()

        return game

    show(job, load)


def league(job: Job) -> dict[str, Any]:
    names, games, seed = list(job.arguments["players"]), job.arguments["games"], job.arguments["seed"]
    players = [load_player(located) for located in job.arguments["players"].values()]
    seed_everything(seed)
    keep_modes = {player.keep_mode for player in players} - {None}
    match_settings = MatchSettings(job.arguments["backend"], keep_mode=keep_modes != {False})
    results = np.zeros((len(names), len(names), 3), int)
    for one, other in itertools.combinations(range(len(names)), 2):
        results[one, other] = record_of(
            play(players[one], players[other], match_settings, games, seed, job.beat)
        )
        results[other, one] = results[one, other, ::-1]
        print("{} v {}: won {}, drew {}, lost {}".format(names[one], names[other], *results[one, other]))
    elo, intervals = ratings.rate(results), ratings.intervals(results, seed)
    table = [
        {
            "player": names[index],
            "rating": elo[index],
            "interval": intervals[index].tolist(),
            **_record(results[index].sum(0)),
            "against": {
                name: _record(row) for name, row in zip(names, results[index], strict=True) if row.any()
            },
        }
        for index in np.argsort(-elo, kind="stable")
    ]
    return {
        "games": games,
        "seed": seed,
        "backend": match_settings.backend,
        "keep_mode": match_settings.keep_mode,
        "players": table,
    }


def _record(counts: Any) -> dict[str, int]:
    return dict(zip(("wins", "draws", "losses"), counts.tolist(), strict=True))
