import itertools

import numpy as np
import pytest

from engines.envs.hockey import HockeyEnv
from engines.hockey import ratings
from engines.hockey.features import SCALES, Inputs
from engines.hockey.matches import MatchSettings, play
from engines.hockey.players import load_player, trained
from engines.hockey.selfplay import Pool, priorities
from engines.hockey.settings import Rink, SelfPlay
from engines.hockey.shaping import Shaping
from engines.hockey.training_env import HockeyEnvBatch


def rink(**changes):
    return Rink(**{"num_envs": 8, **changes}).model_dump()


def flail(arena, steps):
    rng = np.random.default_rng(0)
    return [
        arena.step(rng.uniform(-1, 1, (arena.count, arena.action_size)).astype(np.float32))
        for _ in range(steps)
    ]


class Recorder:
    def __init__(self, action=0.0):
        self.action, self.calls = action, []

    def act(self, inputs, games, first):
        self.calls.append((inputs.shape, games.tolist(), first.tolist()))
        return np.full((len(games), 4), self.action, np.float32)


def test_shaping_telescopes_to_the_potential_at_the_start():
    gamma, env = 0.97, rink(pbrs_scale=2.0, action_repeat=3)
    shaped, plain = HockeyEnvBatch(env, gamma, 1), HockeyEnvBatch(env | {"pbrs_scale": 0.0}, gamma, 1)
    start = Shaping(2.0, env["pbrs_velocity"], gamma).potential(shaped.games.observations[:, 0]).sum(1)
    steps, unshaped, endings = flail(shaped, 84), flail(plain, 84), set()
    for game in range(8):
        last = next(at for at, step in enumerate(steps) if step.terminated[game] or step.truncated[game])
        bonus = sum(gamma**at * (steps[at].rewards - unshaped[at].rewards)[game] for at in range(last + 1))
        # After a timeout the learner bootstraps, and the potential of where it stands is still owed.
        reached = Shaping(2.0, env["pbrs_velocity"], gamma).potential(steps[last].reached * SCALES).sum(1)
        owed = gamma ** (last + 1) * reached[game] * steps[last].truncated[game]
        assert bonus == pytest.approx(owed - start[game], abs=1e-3)
        endings.add(bool(steps[last].truncated[game]))
    assert endings == {True, False}


def test_an_ended_game_reports_where_it_ended_and_starts_anew():
    arena = HockeyEnvBatch(
        rink(mode="TRAIN_SHOOTING", pbrs_scale=0.0, action_repeat=4, keep_mode=False), 0.9, 0
    )
    steps = flail(arena, 45)
    assert (arena.input_size, arena.action_size) == (16, 3)
    for step, following in itertools.pairwise(steps):
        ended = step.terminated | step.truncated
        assert np.array_equal(following.first, ended)
        assert np.array_equal((step.reached != following.inputs).any(1), ended)
        assert np.array_equal(abs(step.rewards) == 10, step.terminated)
    found = arena.metrics()
    assert found["stats/goals_for"] == sum((step.rewards == 10).sum() for step in steps)
    assert sum(found[f"stats/{name}_rate"] for name in ("win", "draw", "loss")) == pytest.approx(1)
    assert {"stats/weak/win_rate", "stats/strong/win_rate"} <= set(found)


@pytest.mark.parametrize(("angle", "scores"), [(0.14, True), (0.0, False), (0.3, False), (0.75, True)])
def test_derived_inputs_foretell_a_shot(angle, scores):
    env = HockeyEnv()
    env.set_state(seen := np.float32([-2, 0, angle, 0, 0, 0, 3, 0, 0, 0, 0, 0, -2, 0, 0, 0, 5, 0]))
    derived = Inputs(rink(derived_inputs=True))(seen[None])[0, 18:]
    for _ in range(16):
        env.step([0, 0, 0, 1, 0, 0, 0, 0])
    assert (derived[7] > 1, env.winner == 1) == (scores, scores)


def test_a_trained_player_brings_its_own_inputs_and_action_repeat():
    network = Recorder(np.nan)
    seated = trained(lambda: network, rink(derived_inputs=True, action_repeat=3)).make_policy(2, 0, True)
    for first in ([True, True], [False, False], [False, True], [False, False]):
        actions = seated.act(np.zeros((2, 18), np.float32), np.arange(2), np.array(first))
    assert network.calls == [((2, 34), [0, 1], [True, True]), ((1, 34), [1], [True]), ((1, 34), [0], [False])]
    assert not actions.any()


def test_self_play_starts_late_and_keeps_the_newest_snapshots():
    env = rink(opponent="self", mode="TRAIN_DEFENSE", num_envs=24, action_repeat=8)
    settings = SelfPlay(start_episode=60, interval=30, pool_size=3, weak_ratio=0.25).model_dump()
    versions, networks = iter(range(1000)), []

    def thaw(weights, config):
        networks.append(Recorder())
        return networks[-1]

    pool = Pool({"env": env, "selfplay": settings}, lambda: {"version": next(versions)}, thaw)
    arena = HockeyEnvBatch(env, 0.9, 0, pool)
    while arena.episodes < 60:
        assert not pool.snapshots
        flail(arena, 1)
    flail(arena, 120)
    newest = len(networks) - 1
    assert [snapshot.weights["version"] for snapshot in pool.snapshots] == [newest - 2, newest - 1, newest]
    begun = sum(sum(first) for network in networks for *_, first in network.calls)
    assert begun / (arena.episodes - 60) == pytest.approx(0.75, abs=0.08)
    restored = Pool({"env": env, "selfplay": settings}, dict, thaw)
    restored.restore(arena.state())
    assert restored.state() == pool.state()
    assert {snapshot.score for snapshot in pool.snapshots} != {0.5}


def test_a_spread_pool_remembers_the_whole_run_and_guests_stay():
    settings = SelfPlay(
        start_episode=0, interval=1, pool_size=6, keep="spread", players=["random"]
    ).model_dump()
    versions = iter(range(1000))
    pool = Pool(
        {"env": rink(), "selfplay": settings}, lambda: {"version": next(versions)}, lambda *_: Recorder()
    )
    for _ in range(200):
        pool.count_episodes(1)
    kept = [snapshot.weights["version"] for snapshot in pool.snapshots]
    assert (kept[0], kept[-1], len(kept)) == (0, 199, 6)
    assert np.diff(kept).max() <= 2 * 200 / 5
    rng = np.random.default_rng(0)
    assert np.mean([not pool.sample(rng).weights for _ in range(700)]) == pytest.approx(1 / 7, abs=0.05)


def test_a_pool_of_the_first_release_is_restored():
    pool = Pool({"env": rink(), "selfplay": SelfPlay().model_dump()}, dict, lambda *_: Recorder())
    pool.restore(
        {"snapshots": [{"weights": {}, "score": 0.2}, {"weights": {}, "score": 0.7}], "until_next": 5}
    )
    assert [(snapshot.number, snapshot.score) for snapshot in pool.snapshots] == [(0, 0.2), (1, 0.7)]


def test_a_mirrored_opponent_is_a_true_reflection():
    class Drifter:
        """Goes for the puck, but always a little above it."""

        def act(self, inputs, games, first):
            return np.pad(inputs[:, 12:14] - inputs[:, :2] + (0, 0.25), ((0, 0), (0, 2))) / 8

    env = rink(opponent="self", num_envs=64)
    settings = SelfPlay(start_episode=0, weak_ratio=0, mirror=True).model_dump()
    pool = Pool({"env": env, "selfplay": settings}, dict, lambda *_: Drifter())
    pool.count_episodes(1)
    arena = HockeyEnvBatch(env, 0.9, 0, pool)
    seen = arena.games.observations[:, 1] / SCALES
    drift = 8 * flail(arena, 1)[0].opponent_actions[:, 1] - (seen[:, 13] - seen[:, 1])
    assert abs(drift) == pytest.approx(0.25, abs=1e-5)
    assert 16 < (drift < 0).sum() < 48


def test_pfsp_favours_even_or_hard_opponents():
    scores = np.array([0.1, 0.5, 0.9])
    assert priorities(scores, "variance") == pytest.approx(np.array([0.09, 0.25, 0.09]) / 0.43)
    assert priorities(scores, "hard") == pytest.approx(np.array([0.81, 0.25, 0.01]) / 1.07)


def test_results_are_the_first_players_on_either_side():
    results = play(load_player("strong"), load_player("random"), MatchSettings(), 400, 0, lambda: None)
    assert np.bincount(results["side"]).tolist() == [200, 200]
    assert all(results["winner"][results["side"] == side].mean() > 0.2 for side in (0, 1))
    assert not play(
        load_player("weak"), load_player("weak"), MatchSettings(alternate=False), 8, 0, lambda: None
    )["side"].any()


def test_ratings_are_on_the_elo_scale_and_survive_a_clean_sweep():
    results = np.zeros((2, 2, 3), int)
    results[0, 1], results[1, 0] = (10_000, 0, 1000), (1000, 0, 10_000)
    assert ratings.rate(results) == pytest.approx([1200, 800], abs=0.2)
    results[0, 1], results[1, 0] = (20, 0, 0), (0, 0, 20)
    (low, high), rating = ratings.intervals(results, 0)[0], ratings.rate(results)[0]
    assert 1100 < low < rating <= high < 1400
