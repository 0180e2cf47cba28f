"""Training on from another trainer's file."""

import argparse
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import flags

from engines.checkpoints import Checkpoint, CheckpointError
from engines.hockey.features import SCALES, Inputs
from engines.runtime import JobError
from engines.td3.foreign import read_for_training
from engines.td3.foreign_layout import settings_of
from engines.td3.learner import Td3

RESUME = {"autopilot.resume_mode": "continue", "autopilot.resume_from": "theirs.pth"}


class Model(torch.nn.Module):
    def __init__(self, sizes, activation):
        super().__init__()
        self.layers = torch.nn.ModuleList(map(torch.nn.Linear, sizes[:-2], sizes[1:-1]))
        self.output_layer, self.activation = torch.nn.Linear(*sizes[-2:]), activation

    def forward(self, hidden):
        for layer in self.layers:
            hidden = self.activation(layer(hidden))
        return self.output_layer(hidden)


def theirs(observed=18, outputs=4, actions=8, activation=torch.tanh):
    torch.manual_seed(0)
    critics = (Model([observed + actions, 20, 20, 10, 1], activation) for _ in range(2))
    return *critics, Model([observed, 40, 30, outputs], torch.relu)


def save(networks, **options):
    state = tuple(network.state_dict() for network in networks)
    extras = {"args": argparse.Namespace(out=Path("runs"), lr=np.float32(0.1)), "rewards": np.ones(3)}
    torch.save({"agent_state": state, **extras}, "theirs.pth", **options)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("baseline", "observed", "outputs", "actions"),
    [("td3_classic", 18, 4, 4), ("td3_hockey", 18, 8, 8), ("td3_hockey", 16, 3, 6)],
)
def test_our_networks_compute_what_theirs_did(lab, baseline, observed, outputs, actions, zipped):
    save(networks := theirs(observed, outputs, actions), _use_new_zipfile_serialization=zipped)
    config = lab.resolve(baseline, RESUME | {"train.buffer_size": 1000}).require_ok()
    assert config.engine.restoration(Checkpoint.read(Path("theirs.pth")), False).restores == (
        "weights",
        "critics",
    )
    inputs = Inputs(config.nested["env"])
    own = inputs.action_size
    envs = SimpleNamespace(count=1, input_size=inputs.size, action_size=own, opponent_action_size=own)
    td3 = Td3(config.nested, envs, "cpu")
    td3.restore(read_for_training(SimpleNamespace(config=config.nested), Path("theirs.pth")), None, None)

    raw, moves = torch.randn(9, 18), torch.randn(9, actions)
    seen, raw = torch.from_numpy(inputs(raw.numpy())), raw[:, :observed]
    wanted = torch.stack([critic(torch.cat([raw, moves], 1)) for critic in networks[:2]])
    for part in ("online", "target"):
        torch.testing.assert_close(getattr(td3.actor, part)(seen), networks[2](raw)[:, :own])
        values = getattr(td3.critics, part)(torch.cat([seen, moves[:, own:], moves[:, :own]], 1))
        torch.testing.assert_close(values, wanted)


def test_critics_that_were_trained_with_another_activation_are_found_out(lab):
    *twins, actor = theirs(actions=4, activation=torch.relu)
    inputs = torch.randn(2048, 22) * torch.tensor([*SCALES, 1, 1, 1, 1]) / 2
    for twin in twins:
        optimiser = torch.optim.Adam(twin.parameters(), 0.01)
        for _ in range(200):
            optimiser.zero_grad()
            (twin(inputs)[:, 0] - inputs[:, 14].abs() + inputs[:, 15].abs()).square().mean().backward()
            optimiser.step()
    save([*twins, actor])

    def read(sets):
        return read_for_training(
            SimpleNamespace(config=lab.resolve("td3_classic", sets).nested), Path("theirs.pth")
        )

    with pytest.raises(JobError, match=r"add --set critic\.activation=relu"):
        read(RESUME)
    assert "critics.stacks.0" in read(RESUME | {"critic.activation": "relu"})


def test_what_does_not_fit_is_refused_before_the_run_and_runs_no_code(lab):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    save(theirs())
    engine = lab.resolve("td3_classic", RESUME | {"actor.hidden_size": 64}).engine
    with pytest.raises(CheckpointError, match=r"actor.hidden_size \[40, 30\], not \[64, 64\]"):
        engine.restoration(Checkpoint.read(Path("theirs.pth")), False)
    save(theirs(actions=5))
    with pytest.raises(CheckpointError, match="from 22 or 26 inputs"):
        settings_of(Path("theirs.pth"))
    torch.save({"policy": theirs()[2].state_dict(), "hook": Trap()}, "theirs.pth")
    assert settings_of(Path("theirs.pth")) == {"env.keep_mode": True, "actor.hidden_size": [40, 30]}
    assert not Path("sprung").exists()


@pytest.mark.slow
def test_a_run_starts_as_their_player_and_outlives_their_file(lab):
    save(theirs())
    sets = {
        "train.total_timesteps": 3000,
        "train.warmup_steps": 2800,
        "train.lr_actor": 1e-7,
        "eval.episodes": 4,
        "eval.final_episodes": 4,
    }
    first = lab.json("run", "td3_classic", "--resume", "theirs.pth", "--name", "first", *flags(sets))
    assert first["resume"]["restores"] == ["weights", "critics"]
    before, after = (
        lab.json("eval", player, "--episodes", 4, "--seed", 1)["metrics"]
        for player in ("theirs.pth", "first")
    )
    assert after == pytest.approx(before, abs=0.2)
    Path("theirs.pth").unlink()
    assert lab.json("resume", "first", "--set", "train.total_timesteps=3100")["steps"] >= 3100
