"""The feature extractors, where Stable-Baselines3's scripts import them from. They are MLX modules."""

from engines.mlx_baselines.common.layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    NatureCNN,
)

__all__ = ["BaseFeaturesExtractor", "CombinedExtractor", "FlattenExtractor", "NatureCNN"]
