"""DQN on CartPole until it is solved, keeping the best model: `python examples/mlx_dqn.py [STEPS]`"""

import sys

from engines.mlx_baselines import DQN
from engines.mlx_baselines.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.evaluation import evaluate_policy

steps = int(sys.argv[1]) if sys.argv[1:] else 50_000

model = DQN(
    "MlpPolicy",
    "CartPole-v1",
    learning_rate=2.3e-3,
    batch_size=64,
    train_freq=128,
    gradient_steps=32,
    target_update_interval=128,
    policy_kwargs={"net_arch": [128, 128]},
    seed=0,
)
evaluating = EvalCallback(
    make_vec_env("CartPole-v1", seed=1000),
    callback_on_new_best=StopTrainingOnRewardThreshold(475, verbose=1),
    eval_freq=min(steps, 2_500),
    best_model_save_path="dqn_cartpole",
)
model.learn(steps, evaluating)

mean, spread = evaluate_policy(DQN.load("dqn_cartpole/best_model"), make_vec_env("CartPole-v1", seed=2000))
print(f"mean return {mean:.0f} +/- {spread:.0f}")
