"""SAC on Pendulum, saved half way and continued: `python examples/mlx_sac.py [STEPS]`"""

import sys

from engines.mlx_baselines import SAC
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.evaluation import evaluate_policy

steps = int(sys.argv[1]) if sys.argv[1:] else 20_000

small = {"net_arch": [64, 64]}
model = SAC(
    "MlpPolicy", "Pendulum-v1", 2e-3, batch_size=128, train_freq=2, policy_kwargs=small, verbose=1, seed=0
)
model.learn(steps // 2)
model.save("sac_pendulum")
model.save_replay_buffer("sac_pendulum_replay")

model = SAC.load("sac_pendulum", env="Pendulum-v1", seed=1)
model.load_replay_buffer("sac_pendulum_replay")
model.learn(steps // 2, reset_num_timesteps=False)

mean, spread = evaluate_policy(model, make_vec_env("Pendulum-v1", seed=1000))
print(f"mean return {mean:.0f} +/- {spread:.0f}")
