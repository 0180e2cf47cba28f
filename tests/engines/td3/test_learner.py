import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from engines.common.interfaces import Transition
from engines.td3.learner import Td3
from engines.td3.replay import Replay
from engines.td3.settings import Actor, Critic, Train

ENVS = SimpleNamespace(count=2, input_size=1, action_size=1, opponent_action_size=1)


def step(time, terminated=(0, 0), truncated=(0, 0)):
    """Inputs count time, and each step pays 1."""
    column = np.full((2, 1), time, np.float32)
    ends = np.array(terminated, bool), np.array(truncated, bool)
    return Transition(
        column, np.zeros(2, bool), column / 10, np.ones(2, np.float32), *ends, column + 1, -column
    )


def learner(critic=(), **train):
    torch.manual_seed(0)
    small = {"hidden_size": 16}
    config = {
        "train": Train(**{"buffer_size": 64, **train}),
        "actor": Actor(**small),
        "critic": Critic(**small, **dict(critic)),
    }
    td3 = Td3({name: table.model_dump() for name, table in config.items()}, ENVS, "cpu")
    for time in range(12):
        td3.remember(step(time / 10, terminated=(time % 3 == 0, 0)))
    return td3


def test_n_step_returns_stop_at_an_end_and_only_timeouts_bootstrap():
    replay = Replay(ENVS, 100, 3, 0.5, True, "cpu")
    for transition in (step(0), step(1, terminated=(1, 0), truncated=(0, 1)), *map(step, range(2, 6))):
        replay.add(transition)
    rows = replay.state()["rows"][
        :, [0, 3, 4, 5, 6]
    ].tolist()  # input, next input, next rival, return, discount
    assert rows[:4] == [[0, 2, -1, 1.5, 0], [0, 2, -1, 1.5, 0.25], [1, 2, -1, 1, 0], [1, 2, -1, 1, 0.5]]
    assert rows[4:] == [[2, 5, -5, 1.75, 0.125]] * 2


def test_single_steps_bootstrap_unless_they_terminate():
    replay = Replay(ENVS, 100, 1, 0.5, False, "cpu")
    replay.add(step(5, terminated=(1, 0), truncated=(0, 1)))
    assert replay.state()["rows"].tolist() == [[5, 0.5, 6, 1, 0], [5, 0.5, 6, 1, 0.5]]


def test_replay_forgets_the_oldest_also_when_restored_smaller():
    replay, smaller = (Replay(ENVS, size, 1, 0.5, False, "cpu") for size in (7, 4))
    for time in range(6):
        replay.add(step(time))
    smaller.restore(replay.state())
    assert sorted(replay.state()["rows"][:, 0].tolist()) == [2, 3, 3, 4, 4, 5, 5]
    assert set(smaller.sample(200).inputs.flatten().tolist()) == {4, 5}


@pytest.mark.parametrize(("stacked", "fused"), [(True, True), (False, False)])
def test_updates_are_those_of_the_paper_written_plainly(stacked, fused):
    td3 = learner(
        stacked_critics=stacked, fused_adam=fused, target_noise=0.0, tau=0.1, lr_critic=0.01, lr_actor=0.01
    )
    nets = {"actor": td3.actor.online, "critics": td3.critics.online}
    live = {
        name: [p.detach().clone().requires_grad_() for p in net.parameters()] for name, net in nets.items()
    }
    slow, adams = copy.deepcopy(live), {name: torch.optim.Adam(own, 0.01) for name, own in live.items()}

    def act(own, x):
        return (((x @ own[0].T + own[1]).relu() @ own[2].T + own[3]).relu() @ own[4].T + own[5]).tanh()

    def value(own, twin, x, a):
        w = [part[twin] for part in own]
        return (((torch.cat([x, a], 1) @ w[0] + w[1]).relu() @ w[2] + w[3]).relu() @ w[4] + w[5]).squeeze(1)

    def descend(name, loss):
        adams[name].zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(live[name], 1.0)
        adams[name].step()

    for update in range(1, 5):
        td3.update(batch := td3.replay.sample(16))
        x, after = batch.inputs, batch.next_inputs
        least = torch.minimum(
            *(value(slow["critics"], twin, after, act(slow["actor"], after)) for twin in (0, 1))
        )
        target = (batch.returns + batch.discounts * least).detach()
        descend(
            "critics",
            sum((value(live["critics"], twin, x, batch.actions) - target).square().mean() for twin in (0, 1)),
        )
        if update % 2 == 0:
            descend("actor", -value(live["critics"], 0, x, act(live["actor"], x)).mean())
            for name in live:
                for own, behind in zip(live[name], slow[name], strict=True):
                    behind.data.lerp_(own.data, 0.1)
    for name, trained in (("actor", td3.actor), ("critics", td3.critics)):
        torch.testing.assert_close(list(trained.online.parameters()), live[name], atol=1e-4, rtol=0)
        torch.testing.assert_close(list(trained.target.parameters()), slow[name], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("mode", "expected"), [("off", 30), ("hard", 25), ("soft", 25 * np.tanh(1.2))])
def test_targets_are_clipped(mode, expected):
    td3 = learner(q_clip_mode=mode)
    batch = td3.replay.sample(2)._replace(returns=torch.tensor([30.0, -30.0]), discounts=torch.zeros(2))
    assert td3.targets(batch).tolist() == pytest.approx([expected, -expected])


def settled_value(td3, reward):
    for _ in range(150):
        td3.update(
            td3.replay.sample(16)._replace(returns=torch.full((16,), reward), discounts=torch.zeros(16))
        )
    return td3.metrics()["q/mean"]


def test_a_critic_over_bins_learns_a_value_from_both_players_actions():
    td3 = learner({"bins": 32, "sees_both_actions": True}, lr_critic=0.02)
    assert settled_value(td3, 4.3) == pytest.approx(4.3, abs=0.1)


def test_the_passivity_penalty_drives_values_from_zero():
    assert settled_value(learner(lr_critic=0.01), 0.1) == pytest.approx(0.1, abs=0.02)
    assert abs(settled_value(learner(lr_critic=0.01, passivity_penalty=5.0), 0.1)) > 0.7


def test_each_game_holds_its_random_actions_for_its_own_time():
    td3 = learner(warmup_steps=100, warmup_hold=4)
    actions = np.hstack([td3.explore(np.zeros((2, 1), np.float32), None) for _ in range(8)])
    assert [len({*game}) for game in actions] == [8, 2]


def test_warm_up_is_random_and_learning_keeps_its_pace():
    td3 = learner(warmup_steps=10, steps_per_update=4.0, exploration_noise=0.0)
    td3.learn(0.0)
    inputs = np.zeros((2, 1), np.float32)
    assert td3.updates == (24 - 10) // 4
    assert len({*td3.explore(inputs, None).flatten()}) == 1
    assert len({*learner(warmup_steps=100, exploration_noise=0.0).explore(inputs, None).flatten()}) == 2
