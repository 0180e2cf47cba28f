"""Several environments stepped as one. Each resets itself as its episode ends."""

from engines.mlx_baselines.common.refusals import absent
from engines.mlx_baselines.common.vec_env.base_vec_env import VecEnv, VecEnvWrapper, unwrap_vec_wrapper
from engines.mlx_baselines.common.vec_env.dummy_vec_env import DummyVecEnv
from engines.mlx_baselines.common.vec_env.subproc_vec_env import SubprocVecEnv
from engines.mlx_baselines.common.vec_env.vec_frame_stack import VecFrameStack
from engines.mlx_baselines.common.vec_env.vec_monitor import VecMonitor
from engines.mlx_baselines.common.vec_env.vec_normalize import VecNormalize, sync_envs_normalization

__all__ = [
    "DummyVecEnv",
    "SubprocVecEnv",
    "VecEnv",
    "VecEnvWrapper",
    "VecFrameStack",
    "VecMonitor",
    "VecNormalize",
    "sync_envs_normalization",
    "unwrap_vec_wrapper",
]

__getattr__ = absent(
    __name__,
    VecTransposeImage="leave it out, since policies take images with their channels first or last",
    VecVideoRecorder="wrap one environment in gymnasium.wrappers.RecordVideo",
    VecCheckNan="check the values in a gymnasium.Wrapper",
    VecExtractDictObs="wrap each environment in gymnasium.wrappers.TransformObservation",
)
