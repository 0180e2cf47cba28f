"""Updates per CPU-second on one thread, against SheepRL's DreamerV3 at equal sizes.

Usage: dreamer_speed.py PYTHON, the interpreter of an environment that has sheeprl 0.8.4 and the same torch.
Both sides update the world model, actor and critic from one batch, and imagine from all of its steps.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

INPUTS, ACTIONS, HORIZON, BINS = 18, 4, 15, 255
ROUNDS, ROUND_SECONDS = 3, 2.0


class Size(NamedTuple):
    recurrent: int
    hidden: int
    groups: int
    classes: int
    batch: int = 16
    length: int = 32


SIZES = {"laptop": Size(64, 96, 16, 8), "small": Size(256, 256, 32, 16)}
Subject = tuple[Callable[[], object], int]


def ours(size: Size, gradient: str) -> Subject:
    from engines.dreamer.agent import Agent, Trainer
    from engines.dreamer.settings import Model, Train
    from engines.dreamer.world import Batch

    model = Model(
        recurrent_size=size.recurrent,
        hidden_size=size.hidden,
        latent_size=size.groups,
        classes=size.classes,
        world_layers=2,
        behaviour_layers=2,
        bins=BINS,
    )
    train = Train(
        imagination_horizon=HORIZON, imagine_batch_size=size.batch * size.length, actor_gradient=gradient
    )
    trainer = Trainer(Agent(model, INPUTS, ACTIONS, discrete=False), train, "cpu")
    batch = Batch(*random_batch(size))
    return lambda: trainer.update(batch), parameters(trainer.agent)


def sheeprl(size: Size, gradient: str) -> Subject:
    import gymnasium
    import hydra
    from lightning import Fabric
    from omegaconf import OmegaConf
    from sheeprl.algos.dreamer_v3.agent import build_agent
    from sheeprl.algos.dreamer_v3.dreamer_v3 import train
    from sheeprl.algos.dreamer_v3.utils import Moments
    from sheeprl.utils.utils import dotdict

    algo = {
        "dense_units": size.hidden,
        "mlp_layers": 2,
        "horizon": HORIZON,
        "per_rank_batch_size": size.batch,
        "per_rank_sequence_length": size.length,
        "cnn_keys.encoder": "[]",
        "cnn_keys.decoder": "[]",
        "mlp_keys.encoder": "[state]",
        "actor.objective_mix": int(gradient == "reinforce"),
        "world_model.stochastic_size": size.groups,
        "world_model.discrete_size": size.classes,
        "world_model.recurrent_model.recurrent_state_size": size.recurrent,
        "world_model.transition_model.hidden_size": size.hidden,
        "world_model.representation_model.hidden_size": size.hidden,
    }
    with hydra.initialize_config_module("sheeprl.configs", version_base="1.3"):
        overrides = ["exp=dreamer_v3", "env=gym", *(f"algo.{key}={value}" for key, value in algo.items())]
        config = dotdict(OmegaConf.to_container(hydra.compose("config", overrides), resolve=True))
    torch.distributions.Distribution.set_default_validate_args(False)
    fabric = Fabric(accelerator="cpu", devices=1)
    space = gymnasium.spaces.Dict(state=gymnasium.spaces.Box(-10, 10, (INPUTS,)))
    *networks, _ = build_agent(fabric, (ACTIONS,), True, config, space)
    optimisers = fabric.setup_optimizers(
        *(
            hydra.utils.instantiate(config.algo[name].optimizer, params=network.parameters(), _convert_="all")
            for name, network in zip(("world_model", "actor", "critic"), networks, strict=False)
        )
    )
    inputs, actions, *columns = random_batch(size)
    rewards, first, terminal = (column.float().unsqueeze(-1) for column in columns)
    data = {
        "state": inputs,
        "actions": actions,
        "rewards": rewards,
        "is_first": first,
        "terminated": terminal,
    }
    moments = Moments()

    def update() -> None:
        train(fabric, *networks, *optimisers, data, None, config, True, (ACTIONS,), moments)

    return update, sum(map(parameters, networks))


def random_batch(size: Size) -> tuple[torch.Tensor, ...]:
    shape = size.length, size.batch
    first = torch.rand(shape) < 0.01
    inputs, actions = torch.randn(*shape, INPUTS), torch.randn(*shape, ACTIONS).tanh()
    return inputs, actions, torch.randn(shape), first, first.roll(-1, 0)


def parameters(network: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def serve(make: Callable[[Size, str], Subject]) -> None:
    """Answers each line of input, a size and a gradient, with one round's measurement."""
    torch.set_num_threads(1)
    subjects: dict[str, Subject] = {}
    for line in sys.stdin:
        if line not in subjects:
            size, gradient = line.split()
            subjects = {line: make(SIZES[size], gradient)}
            subjects[line][0]()
        update, count = subjects[line]
        started, updates = time.process_time(), 0
        while (spent := time.process_time() - started) < ROUND_SECONDS:
            update()
            updates += 1
        print(json.dumps({"rate": updates / spent, "parameters": count}), flush=True)


def ask(worker: subprocess.Popen[str], case: str) -> Any:
    print(case, file=worker.stdin, flush=True)
    for line in worker.stdout or ():
        if line.startswith("{"):
            return json.loads(line)
    sys.exit(f"{worker.args} ended early; see its error above")


def main(peer_python: str) -> None:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, __file__, "--ours"], env=environment, **pipes) as we,
        subprocess.Popen([peer_python, __file__, "--sheeprl"], env=environment, **pipes) as they,
    ):
        for case in (f"{size} {gradient}" for size in SIZES for gradient in ("reinforce", "dynamics")):
            rounds = [(ask(we, case), ask(they, case)) for _ in range(ROUNDS)]
            rate, peer_rate = (statistics.median(pair[side]["rate"] for pair in rounds) for side in (0, 1))
            count, peer_count = (side["parameters"] for side in rounds[0])
            print(
                f"{case}: {rate:.2f} updates/s ({count:,} parameters), "
                f"SheepRL {peer_rate:.2f} ({peer_count:,}): {rate / peer_rate:.2f} times",
                flush=True,
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--ours"]:
            serve(ours)
        case ["--sheeprl"]:
            serve(sheeprl)
        case [python]:
            main(python)
        case _:
            sys.exit(__doc__)
