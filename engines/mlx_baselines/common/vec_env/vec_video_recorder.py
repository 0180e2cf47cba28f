"""Videos of a VecEnv, with its environments side by side."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
)


class VecVideoRecorder(VecEnvWrapper):
    """Records `video_length` steps from each step whose number `record_video_trigger` accepts."""

    def __init__(
        self,
        venv: VecEnv,
        video_folder: str | Path,
        record_video_trigger: Callable[[int], bool],
        video_length: int = 200,
        name_prefix: str = "rl-video",
    ) -> None:
        super().__init__(venv)
        if self.render_mode != "rgb_array":
            raise Invalid(
                f"render_mode is {self.render_mode}; make the environment with render_mode='rgb_array'"
            )
        try:
            self._clip = importlib.import_module("moviepy.video.io.ImageSequenceClip").ImageSequenceClip
        except ImportError:
            raise ImportError("recording videos needs MoviePy; pip install moviepy") from None
        self.video_folder, self.name_prefix = Path(video_folder).absolute(), name_prefix
        self.video_folder.mkdir(parents=True, exist_ok=True)
        self.record_video_trigger, self.video_length = record_video_trigger, video_length
        self.frames_per_sec = getattr(venv, "metadata", {}).get("render_fps", 30)
        self.step_id = 0
        self.recorded_frames: list[Any] = []

    @property
    def recording(self) -> bool:
        return bool(self.recorded_frames)

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        if self.record_video_trigger(self.step_id):
            self._start()
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        result = self.venv.step_wait()
        self.step_id += 1
        if self.recording:
            self.recorded_frames.append(self.venv.render())
            if len(self.recorded_frames) > self.video_length:
                self._finish()
        elif self.record_video_trigger(self.step_id):
            self._start()
        return result

    def close(self) -> None:
        self._finish()
        super().close()

    def _start(self) -> None:
        self._finish()
        name = f"{self.name_prefix}-step-{self.step_id}-to-step-{self.step_id + self.video_length}.mp4"
        self.video_path = str(self.video_folder / name)
        self.recorded_frames.append(self.venv.render())

    def _finish(self) -> None:
        frames, self.recorded_frames = self.recorded_frames, []
        if frames:
            self._clip(frames, fps=self.frames_per_sec).write_videofile(self.video_path, logger=None)
