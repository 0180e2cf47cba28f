"""What would hang PufferLib, crash it or be silently ignored, and the batch sizes of a config."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterable, Iterator

from engines.host import physical_cores, usable_cores
from engines.puffer.constants import MAX_STEPS, backend_for
from engines.puffer.settings import PufferSettings, Train, Vec
from engines.spec import Derived, Origin, Problem
from engines.util.gpus import present_devices


def nearest(target: int, valid: Iterable[int]) -> int:
    return min(valid, key=lambda value: (abs(value - target), value))


def divisors(number: int) -> list[int]:
    small = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return sorted({*small, *(number // factor for factor in small)})


def batch_sizes(train: Train, agents: Derived, origin: Origin[PufferSettings]) -> dict[str, Derived]:
    horizon, baseline = train.bptt_horizon, origin.baseline.train
    batch = agents.value * horizon
    sizes = {"train.batch_size": Derived(batch, f"{agents.reason} x bptt_horizon {horizon}")}
    max_size, limit = batch, "the batch"
    # A baseline that spells out the whole batch means "the whole batch", whatever that becomes.
    for name, stated, baseline_max_size in (
        ("minibatch_size", baseline.minibatch_size, baseline.batch_size),
        ("max_minibatch_size", baseline.max_minibatch_size, baseline.minibatch_size or baseline.batch_size),
    ):
        key = f"train.{name}"
        if key in origin.set_keys:
            requested = getattr(train, name)
        else:
            requested = stated if stated and stated < (baseline_max_size or math.inf) else None
        if requested is None:
            sizes[key] = Derived(max_size, f"the same as {limit}")
        else:
            # PufferLib rounds the number of minibatches down, but accumulation steps must divide evenly.
            uneven = name == "minibatch_size" and requested <= max_size and requested % horizon == 0
            fitting = (segments * horizon for segments in divisors(max_size // horizon))
            reason = f"a multiple of bptt_horizon {horizon} that fits {limit} of {max_size}"
            sizes[key] = Derived(
                requested if uneven else nearest(requested, fitting), reason, requested < max_size
            )
        max_size, limit = sizes[key].value, "the minibatch"
    return sizes


def vectoriser_problems(vec: Vec) -> Iterator[Problem]:
    envs, workers = vec.num_envs, vec.num_workers
    if envs % workers:
        valid = nearest(envs, range(workers, 257, workers))
        yield Problem(
            "vec.num_envs",
            f"{envs} is not a multiple of vec.num_workers ({workers}); use {valid}, "
            f"or {nearest(workers, divisors(envs))} workers",
            nearest=valid,
        )
    serial = backend_for(vec.backend, workers) == "Serial"
    if serial and workers > 1:
        message = f"the Serial backend would ignore {workers} workers; use 1, or vec.backend=auto"
        yield Problem("vec.num_workers", message, nearest=1)
    if vec.batch_size is None or envs % workers:
        return
    if serial and vec.batch_size != envs:
        message = f"Serial would run {vec.batch_size} copies instead of vec.num_envs; use {envs}"
        yield Problem("vec.batch_size", message, nearest=envs)
    elif vec.batch_size not in (fitting := [envs // workers * count for count in divisors(workers)]):
        valid = nearest(vec.batch_size, fitting)
        yield Problem(
            "vec.batch_size",
            f"{vec.batch_size} must divide vec.num_envs ({envs}) and be a multiple of the "
            f"{envs // workers} copies per worker; use {valid}",
            nearest=valid,
        )


def batch_problems(train: Train) -> Iterator[Problem]:
    if train.bptt_horizon == 1:
        message = "with 1 step every advantage is zero and nothing is learnt; use 2 or more"
        yield Problem("train.bptt_horizon", message, nearest=2)
    batch, minibatch, total = train.batch_size, train.minibatch_size, train.total_timesteps
    if batch is None or minibatch is None:
        return
    rounded = math.ceil(total / batch) * batch
    if batch > MAX_STEPS:
        yield Problem("train.batch_size", f"{batch} is more than any run's steps; use fewer agents")
    elif total < batch:
        message = f"{total} is less than one batch of {batch}; use {batch} or more"
        yield Problem("train.total_timesteps", message, nearest=batch)
    elif rounded > 1.05 * total:
        message = f"{total} rounds up to {rounded}, a whole number of batches of {batch}"
        yield Problem("train.total_timesteps", message, "warning", rounded)
    if train.update_epochs * batch % minibatch:
        horizon = train.bptt_horizon
        valid = nearest(minibatch, (segments * horizon for segments in divisors(batch // horizon)))
        message = f"{minibatch} does not divide the batch of {batch}, so updates round down; {valid} does"
        yield Problem("train.minibatch_size", message, "warning", valid)


def ineffective_settings(train: Train, baseline: Train) -> Iterator[Problem]:
    """Values that are valid and yet do nothing, or stop all learning."""
    for name, needs, active in (
        ("compile_mode", "train.compile=true", train.compile),
        ("compile_fullgraph", "train.compile=true", train.compile),
        ("weight_decay", "train.optimizer=adamw", train.optimizer == "adamw"),
    ):
        if not active and getattr(train, name) != getattr(baseline, name):
            yield Problem(f"train.{name}", f"has no effect without {needs}", "warning")
    if train.max_grad_norm == 0:
        message = "0 scales every gradient to zero, so nothing is learnt; 100 all but turns clipping off"
        yield Problem("train.max_grad_norm", message, "warning", 100.0)


def _on_cpu(train: Train) -> bool:
    return train.device == "cpu" or (train.device == "auto" and present_devices() == ("cpu",))


def host_problems(train: Train, vec: Vec, takes_turns: bool) -> Iterator[Problem]:
    """With `takes_turns`, the trainer waits while its workers step."""
    workers = (
        0
        if backend_for("auto" if takes_turns else vec.backend, vec.num_workers) == "Serial"
        else vec.num_workers
    )
    threads = train.threads or 1  # auto leaves the workers their cores
    if workers > physical_cores() and not vec.overwork:
        valid = max(count for count in divisors(vec.num_envs) if count <= physical_cores())
        message = (
            f"{workers} workers exceed this machine's {physical_cores()} physical cores; "
            f"use {valid}, or vec.overwork=true"
        )
        yield Problem("vec.num_workers", message, nearest=valid)
    elif (max if takes_turns else sum)((workers, threads)) > usable_cores() and _on_cpu(train):
        message = (
            f"{workers} workers and {threads} PyTorch thread(s) will compete for "
            f"{usable_cores()} cores; fewer are usually faster"
        )
        yield Problem("vec.num_workers" if workers else "train.threads", message, "warning")
    if not (train.precision == "bfloat16" or train.cpu_offload or train.compile) or not _on_cpu(train):
        return
    if train.precision == "bfloat16":
        yield Problem("train.precision", "bfloat16 is slower than float32 on most CPUs", "warning", "float32")
    if train.cpu_offload:
        yield Problem("train.cpu_offload", "has no effect when training on the CPU", "warning", False)
    if train.compile and not any(shutil.which(compiler) for compiler in ("g++", "clang++")):
        message = "compiling for the CPU needs a C++ compiler; install g++ or clang++, or use false"
        yield Problem("train.compile", message, nearest=False)
