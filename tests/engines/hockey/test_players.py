"""Checkpoints from elsewhere, and other ways to name a player."""

import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from engines.checkpoints import CheckpointError
from engines.hockey.players import load_player


def actor(inputs=18, actions=4):
    torch.manual_seed(0)
    layers = {"layers.0": (inputs, 12), "layers.1": (12, 8), "output_layer": (8, actions)}
    return torch.nn.ModuleDict(
        {
            "layers": torch.nn.ModuleList(torch.nn.Linear(*layers[f"layers.{n}"]) for n in (0, 1)),
            "output_layer": torch.nn.Linear(*layers["output_layer"]),
        }
    )


LAYOUTS = {
    "tuple": lambda q, policy: (q, q, policy),
    "agent_state": lambda q, policy: {
        "agent_state": (q, q, policy),
        "win_rate": np.float64(0.9),
        "rewards": np.ones(3),
    },
    "arguments": lambda q, policy: {
        "agent_state": (q, q, policy),
        "args": argparse.Namespace(lr=3e-4, hidden=[12, 8], out=Path("results"), device=torch.device("cpu")),
    },
    "dict": lambda q, policy: {"policy": policy, "Q1": q, "Q2": q},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("inputs", "actions"), [(18, 4), (16, 3)])
def test_other_trainers_actors_act_as_they_did(tmp_path, layout, inputs, actions):
    network, seen = actor(inputs, actions), torch.randn(5, 18)
    torch.save(LAYOUTS[layout](actor(22, 1).state_dict(), network.state_dict()), tmp_path / "theirs.pth")
    player = load_player(str(tmp_path / "theirs.pth"))
    wanted = network["output_layer"](
        network["layers"][1](network["layers"][0](seen[:, :inputs]).relu()).relu()
    ).tanh()
    played = player.make_policy(5, 0, True).act(seen.numpy(), np.arange(5), np.ones(5, bool))
    assert played == pytest.approx(np.pad(wanted.detach().numpy(), ((0, 0), (0, 4 - actions))), abs=1e-6)
    assert player.keep_mode == (inputs == 18)


def test_what_is_no_actor_is_refused_and_no_code_in_it_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for saved, complaint in (
        ({"a": torch.ones(1)}, "holds no hockey actor"),
        ((0, 0, actor(3, 1).state_dict()), "maps 3 inputs"),
        (Trap(), "more than tensors"),
        (argparse.Namespace(hook=Trap()), "more than tensors"),
    ):
        torch.save(saved, tmp_path / "odd.pt")
        with pytest.raises(CheckpointError, match=complaint):
            load_player(str(tmp_path / "odd.pt"))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.slow
def test_a_league_rates_bots_and_scripts(lab):
    lab.write(
        "mine.py",
        "from engines.envs.hockey import BasicOpponent\nbold = lambda: BasicOpponent(weak=False)",
    )
    table = lab.json("league", "random", "mine:bold", "--games", 64, "--seed", 1)["players"]
    assert [row["player"] for row in table] == ["mine:bold", "random"]
    assert table[0]["interval"][0] > table[1]["interval"][1]
    assert table[0]["against"]["random"]["wins"] == table[1]["losses"]
    lab("league", "random", "weak", "mine:bold", "--games", 8, "--plot", "league.svg")
    assert "mine:bold" in Path("league.svg").read_text()
    assert "end the name with" in lab("league", "weak", "strong", "--plot", "league.txt", code=2).stderr
    assert "a player is weak, strong" in lab("league", "weak", "stronk", code=2).stderr


@pytest.mark.slow
def test_lab_eval_scores_a_file_from_elsewhere_game_by_game(lab):
    torch.save(LAYOUTS["tuple"]({}, actor(16, 3).state_dict()), "theirs.pth")
    scored = lab.json("eval", "theirs.pth", "--episodes", 12, "--set", "eval.opponent=strong", "--verbose")
    assert (scored["backend"], scored["opponent"], scored["keep_mode"]) == ("fast", "strong", False)
    assert scored["metrics"]["loss_rate"] == np.mean(
        [game["result"] == "loss" for game in scored["by_episode"]]
    )
    assert {game["side"] for game in scored["by_episode"]} == {1, 2}
    held = lab.json(
        "eval",
        "theirs.pth",
        "--episodes",
        12,
        "--seed",
        scored["seed"],
        "--set",
        "eval.opponent=strong",
        "--set",
        "env.action_repeat=8",
    )
    assert held["metrics"] != scored["metrics"]
    assert "no critic of ours" in lab("eval", "theirs.pth", "--set", "env.lookahead=1", code=1).stderr
