"""Dreamer's networks and learner, in one process."""

import io

import gymnasium
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from engines.dreamer.agent import Agent, Trainer
from engines.dreamer.learner import Dreamer
from engines.dreamer.networks import State
from engines.dreamer.policy import Player
from engines.dreamer.settings import Model, Train
from engines.dreamer.world import Batch
from engines.gym.batch import GymnasiumBatch
from engines.offpolicy.playing import build_policy

TINY = {
    "recurrent_size": 16,
    "hidden_size": 32,
    "behaviour_layers": 1,
    "latent_size": 4,
    "classes": 4,
    "bins": 15,
    "max_return": 5,
}
BRIEF = {"batch_size": 8, "sequence_length": 4, "imagine_batch_size": 32, "imagination_horizon": 3}
both_latents = pytest.mark.parametrize("latent", ["categorical", "gaussian"])


class Recall(gymnasium.Env):
    """Shows a sign, hides it, and then pays for an action of that sign."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, discrete):
        self.action_space = gymnasium.spaces.Discrete(2) if discrete else gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.asked = self.np_random.choice([-1, 1]), False
        return np.array([self.sign, 0], np.float32), {}

    def step(self, action):
        answer = action[0] if self.action_space.shape else 2 * action - 1
        answered, self.asked = self.asked, True
        return (
            np.array([0, -1 if answered else 1], np.float32),
            answered * answer * self.sign,
            answered,
            False,
            {},
        )


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    gymnasium.register("DreamerRecall-v0", Recall, disable_env_checker=True)
    yield
    del gymnasium.registry["DreamerRecall-v0"]


def recalling(discrete=False, model=(), games=8, **train):
    config = {
        "env_name": "DreamerRecall-v0",
        "env": {"discrete": discrete},
        "model": TINY | dict(model),
        "train": BRIEF | {"buffer_size": 2000, "warmup_steps": 64, "replay_ratio": 4} | train,
    }
    arena = GymnasiumBatch(config, games, seed=0)
    return config, arena, Dreamer(config, arena, "cpu")


def play(arena, learner, steps):
    for _ in range(steps):
        learner.remember(arena.step(learner.explore(arena.inputs, arena.first)))
        learner.learn(0.0)


def random_batch():
    first = torch.zeros(6, 8, dtype=torch.bool)
    first[3, 0] = True
    return Batch(torch.randn(6, 8, 3), torch.randn(6, 8, 2), torch.randn(6, 8), first, first.roll(-1, 0))


@both_latents
def test_no_state_or_gradient_crosses_an_episode_start(latent):
    rssm, batch = Agent(Model(**TINY, latent=latent), 3, 2, False).world.rssm, random_batch()

    def observe(inputs, actions):
        torch.manual_seed(1)
        states, posteriors = rssm.observe(inputs, actions, batch.first)
        return torch.cat([*states, posteriors.flatten(2)], -1)[3:]

    inputs, actions = batch.inputs.clone(), batch.actions.clone()
    inputs[:3] += 5
    actions[:4] -= 5
    before, after = observe(batch.inputs, batch.actions), observe(inputs.requires_grad_(), actions)
    assert torch.equal(before[:, 0], after[:, 0]) and not torch.allclose(before[:, 1], after[:, 1])
    after.square().sum().backward()
    assert not inputs.grad[:3, 0].any() and inputs.grad[:3, 1].any()


@both_latents
def test_a_player_keeps_each_games_memory_apart_and_clears_it_at_a_start(latent):
    config, _, learner = recalling(model={"latent": latent})
    inputs = np.random.default_rng(0).normal(size=(3, 1, 2)).astype(np.float32)
    used, fresh = (build_policy(Player.load, learner.weights(), config) for _ in range(2))

    def act(player, step, game, first):
        return player.act(inputs[step], np.array([game]), np.array([first]))

    act(used, 2, 0, True)
    assert act(used, 0, 0, False) != (opening := act(fresh, 0, 0, True))
    assert act(used, 0, 0, True) == opening
    act(used, 2, 5, True)
    assert act(used, 1, 0, False) == act(fresh, 1, 0, False)


def test_nothing_is_learnt_from_beyond_an_episodes_end():
    agent = Agent(Model(**TINY), 3, 2, False)
    start = State(torch.randn(4, 16), torch.eye(4).repeat(1, 4))
    ended = agent.behaviour.losses(agent.world, start, torch.zeros(4), Train(**BRIEF))
    assert ended[:2] == (0, 0)
    torch.nn.init.constant_(agent.world.continue_head.output.bias, -100)
    _, critic_loss, _ = agent.behaviour.losses(agent.world, start, torch.ones(4), Train(**BRIEF))
    # One step in three counts, with two targets, each against uniform logits.
    assert critic_loss.item() == pytest.approx(2 * np.log(15) / 3)


@pytest.mark.parametrize("actor_gradient", ["reinforce", "dynamics"])
def test_behaviour_leaves_the_world_model_alone_and_the_slow_critic_trails(actor_gradient):
    train = Train(**BRIEF, actor_gradient=actor_gradient, tau=0.25)
    trainer = Trainer(Agent(Model(**TINY), 3, 2, False), train, "cpu")
    trainer.update(random_batch())
    assert all(parameter.grad is None for parameter in trainer.agent.parameters())
    critic, slow = trainer.agent.behaviour.critic.output.bias, trainer.agent.behaviour.slow_critic.output.bias
    assert critic.any() and torch.allclose(slow, critic / 4)


@both_latents
@pytest.mark.parametrize("discrete", [False, True])
def test_an_update_works_in_bfloat16(latent, discrete):
    """The CPU's autocast stands in for CUDA's."""
    agent = Agent(Model(**TINY, latent=latent), 3, 2, discrete)
    trainer = Trainer(agent, Train(**BRIEF, actor_gradient="dynamics"), "cpu")
    trainer.mixed_precision = True
    metrics = trainer.update(random_batch())
    assert all(value.isfinite() and value.dtype == torch.float32 for value in metrics.values())


def test_updates_follow_the_replay_ratio():
    _, arena, learner = recalling(replay_ratio=2)
    play(arena, learner, 8)
    assert learner.updates == 0
    play(arena, learner, 6)
    assert learner.updates == 6 * 8 * 2 / 32


def test_a_restored_learner_has_its_networks_optimisers_and_replay():
    _, arena, learner = recalling()
    play(arena, learner, 12)
    torch.save((learner.weights(), learner.state(), learner.replay_state()), file := io.BytesIO())
    file.seek(0)
    _, arena, restored = recalling(games=4, lr_actor=0.01)
    restored.restore(*torch.load(file, weights_only=True))
    assert_close(restored.state(), learner.state())
    assert_close(restored.replay_state()["inputs"], learner.replay_state()["inputs"])
    play(arena, restored, 2)
    assert restored.updates == learner.updates + 1
    assert restored.trainer.optimisers["actor"].adam.param_groups[0]["lr"] == 0.01
    assert_close(restored.agent.world.rssm.symlog.state_dict(), learner.agent.world.rssm.symlog.state_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("discrete", "latent", "actor_gradient"),
    [
        (True, "categorical", "reinforce"),
        (False, "categorical", "reinforce"),
        (False, "gaussian", "dynamics"),
    ],
)
def test_it_learns_a_task_that_needs_memory(discrete, latent, actor_gradient):
    rates = {
        "lr_world": 5e-3,
        "lr_actor": 3e-3,
        "lr_critic": 3e-3,
        "reward_scale": 10,
        "reconstruction_scale": 10,
    }
    config, arena, learner = recalling(discrete, {"latent": latent}, actor_gradient=actor_gradient, **rates)
    play(arena, learner, 1000)
    arena, player = GymnasiumBatch(config, 50, seed=1), build_policy(Player.load, learner.weights(), config)
    for _ in range(2):
        rewards = arena.step(player.act(arena.inputs, np.arange(50), arena.first)).rewards
    assert rewards.mean() > 0.8
