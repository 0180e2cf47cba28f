import shutil

import numpy as np
import pytest
import torch
from support import flags, metric_rows

import lab as library
from engines.envs.hockey import HockeyEnv_BasicOpponent
from engines.envs.hockey.rules import MIRRORED_OBSERVATION, other_view
from engines.hockey.matches import Match, MatchSettings
from engines.hockey.players import load_player
from engines.minimax.features import FEATURES, describe
from engines.minimax.learner import Learner
from engines.minimax.network import ValueJudge, ValueNetwork
from engines.minimax.settings import Train
from engines.minimax.soap import Soap

SHORT = {
    "train.batch_size": 1024,
    "train.buffer_size": 65_536,
    "train.report_interval": 50_000,
    "value.hidden_size": "[96, 64]",
    "eval.episodes": 8,
    "eval.final_episodes": 8,
    "eval.also_official": False,
}


@pytest.fixture(scope="module")
def positions():
    match = Match(load_player("strong"), load_player("random"), MatchSettings(), 8, 0)
    seen = np.concatenate([match.games.observations[:, 0].copy() for _ in match.round()])
    assert (seen[:, 16:] > 0).any(0).all()
    return seen


def test_a_position_is_worth_as_much_mirrored_and_the_opposite_to_the_other_player(positions):
    values = ValueJudge(ValueNetwork([16, 16]))
    own = values(positions)
    assert own.std() > 0
    assert values(positions * MIRRORED_OBSERVATION) == pytest.approx(own, abs=1e-6)
    assert values(other_view(positions)) == pytest.approx(-own, abs=1e-6)


def test_features_are_of_a_size_that_a_network_can_use(positions):
    features, sides = np.empty((len(positions), FEATURES), np.float32), np.empty(len(positions), np.float32)
    describe(positions, features, sides)
    assert abs(features).max() < 8
    assert features.std(0).min() > 0.05


def test_the_learner_follows_the_gradient_that_autograd_gives():
    network, rng = ValueNetwork([16, 8]), np.random.default_rng(0)
    features, target = rng.normal(size=FEATURES).astype(np.float32), 0.5
    pairs = [[tensor.clone().requires_grad_() for tensor in pair] for pair in network.pairs]
    hidden = torch.from_numpy(features)
    for depth, (weight, bias) in enumerate(pairs):
        hidden = weight @ (torch.nn.functional.hardswish(hidden) if depth else hidden) + bias
    (
        torch.nn.functional.binary_cross_entropy_with_logits(2 * hidden, torch.tensor([(1 + target) / 2]))
    ).backward()
    learner = Learner(network, Train(batch_size=512, replay_ratio=1).model_dump(), 0)
    learner.learn(np.tile(features, (512, 1)), np.full(512, target, np.float32), 1.0)
    assert learner.updates == 1
    wanted = torch.cat([tensor.grad.flatten() for pair in pairs for tensor in pair])
    torch.testing.assert_close(learner.gradient, wanted, atol=1e-5, rtol=1e-3)


def test_soap_descends_a_narrow_slanted_valley_where_adam_crawls():
    torch.manual_seed(0)
    inputs = torch.randn(256, 16) * torch.logspace(0, -2, 16) @ torch.linalg.qr(torch.randn(16, 16)).Q
    wanted, losses = torch.randn(4, 16), []
    for shape in ((4, 16), (64,)):
        weights, gradient = torch.zeros(2, 4, 16)
        optimiser = Soap(weights.view(shape), gradient.view(shape))
        for step in range(300):
            gradient.copy_((weights - wanted) @ inputs.T @ inputs)
            optimiser.step(0.05 * (1 - step / 300), 0.0)
        losses.append(((weights - wanted) @ inputs.T).square().mean())
    assert losses[0] < losses[1] / 10


@pytest.mark.parametrize(
    ("sets", "words"),
    [
        ({"train.batch_size": 1000}, "use 1024"),
        ({"train.min_temperature": 0.5}, "use 0.5 or more"),
        ({"env.lookahead": 0}, "outside 1..16"),
        ({"env.keep_mode": False}, "not one of"),
        ({"env_name": "CartPole-v1"}, "not one of hockey"),
    ],
)
def test_rules(lab, sets, words):
    assert words in lab.resolve("hockey_champion", sets).problems[0].message


@pytest.mark.slow
def test_self_play_learns_to_beat_bots_that_it_never_met_and_plays_everywhere(lab):
    sets = SHORT | {"train.total_timesteps": 2_000_000, "eval.interval": 700_000, "eval.final_episodes": 100}
    first = lab.json("run", "hockey_champion", "--name", "first", *flags(sets))
    assert first["score"] > 0.75
    assert lab.run(first["run_id"]).headline_first(first["metrics"])[0] == "eval/self_rating"

    shutil.copy(first["checkpoint"], "alone.pt")
    arguments = "--episodes", 8, "--seed", 1
    scored = lab.json("eval", "alone.pt", *arguments)["metrics"]
    assert scored == lab.json("eval", "first", *arguments)["metrics"]
    assert scored != lab.json("eval", "first", *arguments, "--set", "env.lookahead=2")["metrics"]
    assert lab.json("league", "strong", "alone.pt", "--games", 20)["players"][0]["player"] == "alone.pt"
    lab("watch", "first", "--gif", "game.gif", "--episodes", 1, "--set", "eval.opponent=self")
    assert "use lab.load_policy" in lab("export", "first", "--onnx", "no.onnx", code=1).stderr

    policy, env, wins = library.load_policy("alone.pt"), HockeyEnv_BasicOpponent(weak_opponent=True), 0
    for seed in range(8):
        (observation, info), over = env.reset(seed=seed), False
        while not over:
            observation, _, over, _, info = env.step(policy.predict(observation)[0])
        wins += info["winner"] == 1
    assert wins >= 4

    second = lab.json("resume", "first", "--set", "train.total_timesteps=2100000")
    assert second["resume"]["restores"] == ["weights", "optimiser", "step", "schedule"]
    assert metric_rows(lab.run(second["run_id"]))[0]["updates"] > first["metrics"]["updates"]
    assert second["metrics"]["eval/self_rating"] != 1000
    assert "set it to [96, 64]" in lab("run", "hockey_champion", "--resume", "first", code=2).stderr


@pytest.mark.slow
def test_a_seed_gives_the_same_weights_on_one_core_or_two(lab):
    sets = SHORT | {"train.total_timesteps": 60_000, "eval.episodes": 1, "eval.final_episodes": 1}
    one, two = (
        torch.load(
            lab.json("run", "hockey_champion", *flags(sets | {"train.threads": threads}))["checkpoint"]
        )
        for threads in (1, 2)
    )
    torch.testing.assert_close(one, two, atol=0, rtol=0)
