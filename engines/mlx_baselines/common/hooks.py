"""The callback base classes. Scripts import these from `callbacks`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from engines.mlx_baselines.common.logger import Logger
    from engines.mlx_baselines.common.vec_env import VecEnv

Variables: TypeAlias = dict[str, Any]


class BaseCallback:
    """Subclasses write `_on_step`, which returns whether to go on, and any of the other `_on` methods."""

    model: Any
    _reads_locals = True

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose
        self.n_calls = self.num_timesteps = 0
        self.locals: Variables = {}
        self.globals: Variables = {}
        self.parent: Any = None

    @property
    def training_env(self) -> VecEnv:
        env: VecEnv = self.model.get_env()
        return env

    @property
    def logger(self) -> Logger:
        logger: Logger = self.model.logger
        return logger

    def _children(self) -> Sequence[BaseCallback]:
        return ()

    def init_callback(self, model: Any) -> None:
        self.model = model
        for child in self._children():
            child.init_callback(model)
        self._init_callback()

    def on_training_start(self, locals_: Variables, globals_: Variables) -> None:
        self.locals, self.globals, self.num_timesteps = dict(locals_), globals_, self.model.num_timesteps
        for child in self._children():
            child.on_training_start(locals_, globals_)
        self._on_training_start()

    def update_locals(self, locals_: Variables) -> None:
        self.locals.update(locals_)
        for child in self._children():
            child.update_locals(locals_)

    def on_rollout_start(self) -> None:
        self._on_rollout_start()

    def on_step(self) -> bool:
        self.n_calls += 1
        self.num_timesteps = self.model.num_timesteps
        return self._on_step()

    def on_rollout_end(self) -> None:
        self._on_rollout_end()

    def on_training_end(self) -> None:
        self._on_training_end()

    def _init_callback(self) -> None: ...

    def _on_training_start(self) -> None: ...

    def _on_rollout_start(self) -> None: ...

    def _on_step(self) -> bool:
        raise NotImplementedError(f"{type(self).__name__} needs an _on_step that returns True to go on")

    def _on_rollout_end(self) -> None: ...

    def _on_training_end(self) -> None: ...


class CallbackList(BaseCallback):
    """Calls every one at each step, and stops if any says so."""

    def __init__(self, callbacks: Sequence[BaseCallback]) -> None:
        super().__init__()
        self.callbacks = list(callbacks)

    def _children(self) -> Sequence[BaseCallback]:
        return self.callbacks

    def init_callback(self, model: Any) -> None:
        for callback in self.callbacks:
            callback.parent = self.parent
        super().init_callback(model)

    def _on_rollout_start(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_start()

    def _on_step(self) -> bool:
        results = [callback.on_step() for callback in self.callbacks]
        return all(results)

    def _on_rollout_end(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_end()

    def _on_training_end(self) -> None:
        for callback in self.callbacks:
            callback.on_training_end()


class EventCallback(BaseCallback):
    """Steps another callback whenever a subclass calls `_on_event`."""

    def __init__(self, callback: BaseCallback | None = None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.callback = callback

    def _children(self) -> Sequence[BaseCallback]:
        return [self.callback] if self.callback else []

    def init_callback(self, model: Any) -> None:
        for child in self._children():
            child.parent = self
        super().init_callback(model)

    def _on_event(self) -> bool:
        return self.callback.on_step() if self.callback else True

    def _on_step(self) -> bool:
        return True


class ConvertCallback(BaseCallback):
    """A function of the locals and the globals, as a callback."""

    def __init__(self, callback: Callable[[Variables, Variables], bool] | None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.callback, self._reads_locals = callback, callback is not None

    def _on_step(self) -> bool:
        return self.callback(self.locals, self.globals) if self.callback else True


MaybeCallback: TypeAlias = (
    BaseCallback | Sequence[BaseCallback] | Callable[[Variables, Variables], bool] | None
)


def as_callback(callback: MaybeCallback) -> BaseCallback:
    if isinstance(callback, BaseCallback):
        return callback
    if isinstance(callback, Sequence):
        return CallbackList([as_callback(each) for each in callback])
    if callback is None or (callable(callback) and not isinstance(callback, type)):
        return ConvertCallback(callback)
    raise TypeError(
        f"{callback!r} is not a callback; give an instance of BaseCallback from "
        "engines.mlx_baselines.common.callbacks, a list of them, or a function"
    )
