import numpy as np
import pytest

from engines.envs.hockey import HockeyEnv
from engines.envs.hockey.rink import PUCK
from engines.envs.hockey.rules import MAX_SPEED, MIRRORED_ACTION, MIRRORED_OBSERVATION, other_view
from engines.hockey.lookahead import MOVES, Lookahead, maximin
from engines.hockey.matches import Match, MatchSettings
from engines.hockey.players import load_player, looking_ahead


def act(judge, steps, *observations):
    count = len(observations)
    return Lookahead(judge, steps, True).act(np.float32(observations), np.arange(count), np.ones(count, bool))


def indifferent(observations):
    return np.zeros(len(observations), np.float32)


@pytest.mark.parametrize("ties", [False, True])
def test_the_pruned_search_finds_what_the_whole_table_gives(ties):
    tables = np.random.default_rng(0).normal(size=(300, 9, 9)).astype(np.float32)
    tables = tables.round() if ties else tables
    chosen = maximin(lambda *index: tables[index], len(tables), 9)
    assert np.array_equal(tables.min(2)[np.arange(300), chosen], tables.min(2).max(1))


def test_the_search_ends_on_values_that_are_no_numbers():
    tables = np.full((2, 5, 5), np.nan, np.float32)
    assert maximin(lambda *index: tables[index], 2, 5).shape == (2,)


def test_the_next_position_is_foreseen_from_the_observation_alone():
    foreseen = []

    def remember(observations):
        foreseen.append(observations)
        return indifferent(observations)

    search, errors, held = Lookahead(remember, 1, True), [], 0
    match = Match(load_player("strong"), load_player("strong"), MatchSettings(), 16, 0)
    for _ in match.round():
        live = np.flatnonzero(~match.games.over)
        seen = match.games.observations[live, 1]
        if not len(live):
            break
        search.start_from(seen)
        search.values(np.arange(len(live)), 0, 0)
        saved = match.games.state.copy(), match.games.bodies.copy(), match.games.observations.copy()
        match.games.bodies["spin"][:, PUCK] = 0  # the one thing that no observation tells
        match.games.step(np.zeros((16, 2, 4), np.float32))
        slow = np.hypot(seen[:, [3, 9]], seen[:, [4, 10]]).max(1) < MAX_SPEED
        errors += abs(foreseen[-1] - match.games.observations[live, 1]).max(1)[slow].tolist()
        held += (seen[:, 16:] > 0).sum()
        match.games.state[:], match.games.bodies[:], match.games.observations[:] = saved
    assert held > 100
    assert np.mean(np.array(errors) < 0.01) > 0.99


def test_it_shoots_only_if_no_reply_saves():
    def holding(keeper_y):
        return [-1, 0, 0, 0, 0, 0, 3.3, keeper_y, 0, 0, 0, 0, -0.7, 0, 0, 0, 15, 0]

    # Coasting, a keeper at 1.3 would concede too.
    assert act(indifferent, 12, holding(2.6), holding(1.3), holding(0))[:, 3].tolist() == [1, 0, 0]


def test_it_rides_just_below_the_speed_at_which_the_game_brakes():
    env, speeds = HockeyEnv(), []
    env.set_state(seen := np.float32([-2, -2.7, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0]))
    for _ in range(20):
        seen = env.step([*act(lambda reached: reached[:, 1].copy(), 1, seen)[0], 0, 0, 0, 0])[0]
        speeds.append(np.hypot(*seen[3:5]))
    assert all(0.99 * MAX_SPEED < speed < MAX_SPEED for speed in speeds[9:])


def test_a_player_that_looks_ahead_plays_without_keep_mode_too():
    player = looking_ahead(lambda seen: -np.hypot(*(seen[:, 12:14] - seen[:, :2]).T), 2, keep_mode=False)
    match = Match(player, load_player("random"), MatchSettings(keep_mode=False), 1, 0)
    start = [
        match.games.observations[0, 0, 12:16].copy() for _, _ in zip(range(60), match.round(), strict=False)
    ]
    assert not start[0][2:].any()
    assert start[-1][2:].any()


def test_the_games_symmetries():
    rng, envs = np.random.default_rng(0), (HockeyEnv(), HockeyEnv())
    seen = envs[0].reset(seed=0)[0]
    envs[1].set_state(seen * MIRRORED_OBSERVATION)
    for actions in MOVES[rng.integers(len(MOVES), size=(12, 2))]:
        seen, mirrored = envs[0].step(actions)[0], envs[1].step(actions * MIRRORED_ACTION)[0]
        assert mirrored == pytest.approx(seen * MIRRORED_OBSERVATION, abs=1e-4)
        assert np.array_equal(other_view(seen), envs[0].obs_agent_two())
