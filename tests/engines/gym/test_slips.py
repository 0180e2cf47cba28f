"""What people get wrong in an environment of their own, and what they are told."""

import pytest

pytestmark = pytest.mark.needs("pufferlib")

SHOP = """
    import os, gymnasium, numpy as np
    from gymnasium.spaces import Box, Dict, Discrete

    class Shop(gymnasium.Env):
        observation_space, action_space = Dict(hour=Discrete(24), stock=Box(0, 1, (1,))), Box(-1, 1, (1,))

        def __init__(self, price=1.0):
            self.price = price

        def seen(self):
            return {"hour": self.hour, "stock": np.float32([self.np_random.random()])}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.hour = 0
            return self.seen(), {}

        def step(self, action):
            self.hour += 1
            return self.seen(), 1.0, False, self.hour == 20, {"profit": 7 * self.price}
"""
BRIEFLY = ["--set", "train.total_timesteps=1100", "--set", "eval.final_episodes=2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "code", "told"),
    [
        (
            "self.hour += 1",
            "self.hour += self.hour < 9 or self.days",
            2,
            "'days' (shop.py, line 20, in step)",
        ),
        (
            '{"hour": self',
            '{"hours": self',
            2,
            "has the keys hours, stock, and observation_space hour, stock",
        ),
        ("class Shop", "class Shops", 2, "did you mean Shops?"),
        ("import os, gymnasium", "import gym, os, gymnasium", 2, "import gymnasium as gym"),
        ("hour == 20", "hour == 30", 0, "step 24 of an episode of random play, observation['hour'] is 24"),
        ("1.0, False", "1.0 if self.hour < 5 else np.nan, False", 0, "the reward is nan"),
        ("self.np_random.random()", "os.urandom(1)[0] / 255", 0, "one seed gives different episodes"),
        ("self.hour += 1", "pass", 0, "no episode of random play ended"),
        ("", "", 0, "observations Dict(hour: Discrete(24), stock: Box("),
    ],
)
def test_a_slip_is_named_before_training(lab, right, wrong, code, told):
    lab.write("shop.py", SHOP.replace(right, wrong))
    done = lab("check", "shop.py:Shop", code=code)
    assert told in done.stdout + done.stderr
    assert done.stdout.count("warning") == (wrong != "" and code == 0)


def test_a_file_in_a_package_may_import_its_neighbours(lab):
    lab.write("store/__init__.py", "")
    lab.write("store/base.py", SHOP)
    lab.write("store/env.py", "from .base import Shop")
    assert "can run" in lab("check", "store/env.py:Shop").stdout


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["td3", "puffer", pytest.param("mlx", marks=pytest.mark.needs("mlx"))])
def test_a_number_in_info_can_rank_runs(lab, engine):
    lab.write("shop.py", SHOP)
    start = ["shop.py:Shop", "--engine", engine, "--set", "train.total_timesteps=4096"]
    assert "info/" in lab("check", *start, "--objective", "profit", code=2).stderr
    run = lab.json("run", *start, "--objective", "info/profit")
    assert run["score"] == 7 and run["task"] not in lab("check", *start).stdout


@pytest.mark.slow
def test_an_edit_or_an_argument_is_pointed_out_wherever_scores_meet(lab):
    lab.write("shop.py", SHOP)
    assert "has changed" not in lab("run", "shop.py:Shop", "--name", "before", *BRIEFLY).stderr
    assert "has changed" not in lab("eval", "before").stderr
    lab("run", "shop.py:Shop", "--name", "dear", "--set", "env.price=2", *BRIEFLY)
    assert "price unset → 2" in lab("ls").stdout
    assert "different tasks, and differ in env.price" in lab("compare", "before", "dear").stdout
    lab.write("shop.py", SHOP.replace("1.0, False", "2.0, False"))
    assert "shop.py has changed since the task's best" in lab("run", "shop.py:Shop", *BRIEFLY).stderr
    assert "shop.py has changed since run" in lab("eval", "before").stderr


@pytest.mark.slow
def test_a_time_that_start_up_uses_up_is_no_silent_success(lab):
    lab.write("shop.py", SHOP)
    assert "short of time" in [
        alert["name"] for alert in lab.json("run", "shop.py:Shop", "--for", "1s")["alerts"]
    ]
