"""What the replay buffers sample."""

import io

import numpy as np
import pytest
from gymnasium import spaces

from engines.mlx_baselines import DQN, HerReplayBuffer
from engines.mlx_baselines.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.envs import BitFlippingEnv
from engines.mlx_baselines.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from engines.mlx_baselines.her import GoalSelectionStrategy

NUMBER, CHOICE = spaces.Box(0, 99, (1,)), spaces.Discrete(2)
LEAN = {"optimize_memory_usage": True, "handle_timeout_termination": False}


def count(buffer, steps, ends=(), timeouts=()):
    """Step i leads from i to i + 1, for a reward of 1."""
    for step in steps:
        obs, next_obs = (
            dict.fromkeys(buffer.observation_space, seen) if isinstance(buffer.observations, dict) else seen
            for seen in (np.array([[step]]), np.array([[step + 1]]))
        )
        done, info = step in (*ends, *timeouts), {"TimeLimit.truncated": step in timeouts}
        buffer.add(obs, next_obs, np.zeros(1), np.ones(1), np.array([done]), [info])
    return buffer


def test_n_steps_stop_at_an_end_a_timeout_a_reset_and_the_newest_step():
    buffer = count(NStepReplayBuffer(10, NUMBER, CHOICE, n_steps=3, gamma=0.5), range(10), [3], [7])
    buffer.end_episodes()
    batch = count(buffer, [10, 11])._get_samples(np.arange(2, 12) % 10)
    assert batch.next_observations.ravel().tolist() == [4, 4, 7, 8, 8, 8, 10, 10, 12, 12]
    assert batch.rewards.ravel().tolist() == [1.5, 1, 1.75, 1.75, 1.5, 1, 1.5, 1, 1.5, 1]
    assert (batch.discounts == 1 - batch.rewards / 2).all()
    assert np.flatnonzero(batch.dones).tolist() == [0, 1]


def test_samples_have_their_own_types_and_five_items():
    batch = count(DictReplayBuffer(4, spaces.Dict(a=NUMBER), CHOICE), [0]).sample(1)
    assert isinstance(batch, DictReplayBufferSamples) and not isinstance(batch, ReplayBufferSamples)
    assert len(batch) == 5 and batch.discounts is None


@pytest.mark.parametrize("steps", [3, 5, 8])
@pytest.mark.parametrize("options", [LEAN, {}])
def test_a_lean_buffer_keeps_each_step_with_its_successor_when_copied(steps, options):
    lean, other = (
        count(ReplayBuffer(5, NUMBER, CHOICE, **LEAN), range(steps)),
        ReplayBuffer(5, NUMBER, CHOICE, **options),
    )
    other.refill(lean.contents())
    for batch in (lean.sample(200), other.sample(200)):
        assert (batch.next_observations == batch.observations + 1).all()
        assert set(batch.observations.ravel()) == set(range(max(steps - 4, 0), steps))


class Goals:
    def env_method(self, name, achieved, desired, infos, indices):
        return [-np.abs(achieved - desired)]


@pytest.mark.parametrize(
    ("strategy", "goals"), [("final", {6}), ("future", {4, 5, 6}), ("episode", {3, 4, 5, 6})]
)
def test_hindsight_takes_goals_from_what_is_left_of_the_episode(strategy, goals):
    def make():
        space = spaces.Dict(achieved_goal=NUMBER, desired_goal=NUMBER)
        return HerReplayBuffer(8, space, CHOICE, Goals(), goal_selection_strategy=strategy)

    with pytest.raises(RuntimeError, match="raise learning_starts"):
        count(make(), [0]).sample(1)
    buffer, loaded = count(make(), range(10), ends=[5, 7]), make()
    loaded.refill(buffer.contents())
    for batch in (buffer.sample(1000), loaded.sample(1000)):
        seen, wanted = (batch.observations[key].ravel() for key in ("achieved_goal", "desired_goal"))
        assert set(seen) == {2, 3, 4, 5, 6, 7}
        assert set(wanted[:800][seen[:800] == 3]) == goals
        assert (batch.rewards.ravel()[:800] == -np.abs(seen + 1 - wanted)[:800]).all()
        assert (wanted[800:] == seen[800:]).all() and (batch.rewards[800:] == 1).all()


def test_a_model_with_hindsight_is_saved_and_a_dropped_buffer_comes_back():
    env, saved, replay = make_vec_env(BitFlippingEnv, 2, env_kwargs={"n_bits": 3}), io.BytesIO(), io.BytesIO()
    model = DQN(
        "MultiInputPolicy",
        env,
        buffer_size=50,
        learning_starts=8,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"goal_selection_strategy": GoalSelectionStrategy.FINAL},
    )
    model.learn(16).save(saved)
    model.save_replay_buffer(replay)
    loaded = DQN.load(saved)
    loaded.replay_buffer = None
    loaded.load_replay_buffer(replay)
    loaded.set_env(env)
    assert loaded.learn(16).replay_buffer.size() == 16
    assert loaded.replay_buffer.goal_selection_strategy is GoalSelectionStrategy.FINAL
