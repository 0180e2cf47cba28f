"""Several environments stepped as one. Each resets itself as its episode ends."""

from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvWrapper,
    is_vecenv_wrapped,
    unwrap_vec_wrapper,
)
from engines.mlx_baselines.common.vec_env.dummy_vec_env import DummyVecEnv
from engines.mlx_baselines.common.vec_env.subproc_vec_env import SubprocVecEnv
from engines.mlx_baselines.common.vec_env.vec_check_nan import VecCheckNan
from engines.mlx_baselines.common.vec_env.vec_frame_stack import VecFrameStack
from engines.mlx_baselines.common.vec_env.vec_monitor import VecMonitor
from engines.mlx_baselines.common.vec_env.vec_normalize import (
    VecNormalize,
    sync_envs_normalization,
    unwrap_vec_normalize,
)
from engines.mlx_baselines.common.vec_env.vec_observations import VecExtractDictObs, VecTransposeImage
from engines.mlx_baselines.common.vec_env.vec_video_recorder import VecVideoRecorder

__all__ = [
    "DummyVecEnv",
    "SubprocVecEnv",
    "VecCheckNan",
    "VecEnv",
    "VecEnvWrapper",
    "VecExtractDictObs",
    "VecFrameStack",
    "VecMonitor",
    "VecNormalize",
    "VecTransposeImage",
    "VecVideoRecorder",
    "is_vecenv_wrapped",
    "sync_envs_normalization",
    "unwrap_vec_normalize",
    "unwrap_vec_wrapper",
]
