"""Dreamer's replay. A step's input is its game and its number, so a sample shows where it came from."""

import numpy as np
import pytest

from engines.dreamer.replay import Replay

EPISODE_LENGTHS = np.array([7, 11])


def filled(capacity, decisions, goal=10):
    """Two games, whose episodes each end in a goal."""
    replay, played = Replay(capacity, 2, 2, 1, seed=0), np.zeros(2, int)

    def inputs():
        return np.stack([np.arange(2), replay.written], 1)

    for _ in range(decisions):
        starting = np.flatnonzero(played % EPISODE_LENGTHS == 0)
        replay.begin(starting, inputs()[starting])
        played += 1
        ended = played % EPISODE_LENGTHS == 0
        replay.extend(inputs()[:, 1:], goal * ended, inputs(), ended)
    return replay


@pytest.mark.parametrize("rewarding_share", [0, 1])
@pytest.mark.parametrize("decisions", [9, 100])
def test_sequences_are_unbroken_and_mark_every_start(decisions, rewarding_share):
    replay = filled(60, decisions)
    inputs, actions, rewards, first, terminal = replay.sample(300, 8, rewarding_share)
    games, steps = inputs.astype(int).transpose(2, 0, 1)
    assert (games == games[0]).all() and (np.diff(steps, axis=0) == 1).all()
    assert (steps >= replay.written[games] - 30).all()
    place = steps % (EPISODE_LENGTHS[games] + 1)
    assert (first == (place == 0)).all() and (terminal == (place == EPISODE_LENGTHS[games])).all()
    assert (rewards == 10 * terminal).all() and (actions[..., 0] == steps * ~first).all()


def test_every_held_step_can_be_drawn():
    inputs, *_ = filled(60, 100).sample(1000, 4)
    assert len(np.unique(inputs.reshape(-1, 2), axis=0)) == 60


def test_favoured_sequences_hold_a_goal():
    replay = filled(2000, 500)
    shares = [replay.sample(400, 2, share)[2].any(0).mean() for share in (0, 0.5, 1)]
    assert shares == pytest.approx([0.21, 0.6, 1], abs=0.07)
    assert not filled(60, 100, goal=0).sample(8, 4, 1)[2].any()


def test_smoothing_keeps_each_reward_within_its_episode():
    inputs, _, rewards, first, _ = filled(2000, 100).sample(200, 24, smoothing=1.0)
    whole = (inputs[0, :, 0] == 0) & first[0]
    assert whole.any()
    episodes = rewards[:, whole].T.reshape(-1, 8)
    assert np.allclose(episodes, [0, 0, 0, 0, 0, 0.5449, 2.4420, 7.0131], atol=1e-3)


@pytest.mark.parametrize(("capacity", "games", "held"), [(60, 2, 60), (600, 3, 60), (20, 1, 20)])
def test_a_restored_replay_marks_every_cut_as_a_start(capacity, games, held):
    restored = Replay(capacity, games, 2, 1, seed=1)
    restored.restore(filled(60, 100).state())
    assert restored.held.sum() == held
    inputs, _, _, first, _ = restored.sample(500, 5)
    follows = (np.diff(inputs, axis=0) == [0, 1]).all(-1)
    assert (follows | first[1:]).all() and first.mean() < 0.3


def test_a_smaller_replay_keeps_the_newest_steps():
    before, after = filled(60, 100), Replay(20, 2, 2, 1, seed=1)
    after.restore(before.state())
    assert after.inputs[:, -1].tolist() == [[game, last - 1] for game, last in enumerate(before.written)]
