"""The actor-critic policies, by the names that A2C knows them under."""

from engines.mlx_baselines.common import policies

MlpPolicy = policies.ActorCriticPolicy
CnnPolicy = policies.ActorCriticCnnPolicy
MultiInputPolicy = policies.MultiInputActorCriticPolicy
