import shutil
from pathlib import Path

import pytest

import engines

SPEC = """
    from engines.puffer.envs.spec import NativeSpec
    from engines.puffer.settings import Mlp, PufferSettings
    from engines.settings import Table, setting, table

    class Env(Table):
        num_envs: int = setting(64, "Copies", 1, 256)

    class Settings(PufferSettings):
        env: Env = table(Env)
        policy: Mlp = table(Mlp)

    SPEC = NativeSpec(Settings, metrics=("hits",), defaults={"objective": "hits"})
"""
ENV = """
    import numpy as np
    from gymnasium.spaces import Box, Discrete
    from engines.puffer.envs.base import EpisodicEnv

    class ENV(EpisodicEnv):
        def __init__(self, num_envs, buf=None, stream=0):
            self.single_observation_space, self.single_action_space = Box(0, 1, (1,)), Discrete(2)
            self.num_agents = num_envs
            super().__init__(("hits",), stream, buf)

        def reset(self, seed=None):
            self.rng, self.steps = np.random.default_rng(self.seeds(seed)), 0
            return self.observations, []

        def step(self, actions):
            self.steps += 1
            self.rewards[:] = self.outcomes[:, 0] = actions == self.observations[:, 0]
            self.terminals[:] = self.steps % 8 == 0
            self.observations[:, 0] = self.rng.integers(2, size=self.num_agents)
            return self.transition()
"""


@pytest.mark.slow
def test_a_folder_and_a_line_add_a_native_environment(lab, monkeypatch):
    copy = shutil.copytree(Path(engines.__file__).parent, lab.folder / "fork/engines") / "puffer/envs"
    for name, text in (("__init__", ""), ("spec", SPEC), ("env", ENV)):
        lab.write(copy / "echo" / f"{name}.py", text)
    registry = copy / "__init__.py"
    registry.write_text(
        registry.read_text().replace("NATIVE = {", 'NATIVE = {"echo": "engines.puffer.envs.echo",')
    )
    monkeypatch.setenv("PYTHONPATH", str(lab.folder / "fork"))
    lab.write(
        "echo.toml", 'engine = "puffer"\nenv_name = "echo"\ntrain = { total_timesteps = 81920, gamma = 0.0 }'
    )
    assert "does not report misses" in lab("check", "echo.toml", "--set", "objective=misses", code=2).stderr
    assert lab.json("run", "echo.toml")["eval"]["metrics"] == {"hits": 1}
