"""The loop of a `watch` job: plays episode after episode from the newest checkpoint, and prints scenes."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from engines.checkpoints import Checkpoint, CheckpointError, best_and_last
from engines.runtime import Job
from engines.util.scenes import Scene

PlayEpisode = Callable[[], Iterator[Scene]]
LAST_SCENE_SECONDS = 0.6


def show(job: Job, load: Callable[[Checkpoint], PlayEpisode]) -> None:
    """`load` loads a checkpoint, and returns a function that plays its next episode.

    The viewer sets the pace, since printing waits for it to read.
    """
    arguments, showing = job.arguments, None
    for _ in range(arguments["episodes"]) if arguments["episodes"] else itertools.count():
        while (path := _newest(job)) != (showing and showing.path) or showing is None:
            try:
                checkpoint = Checkpoint.read(path) if path.is_absolute() else Checkpoint(path)  # a bot
                episode, showing = load(checkpoint), checkpoint
            except CheckpointError:
                if path == _newest(job):  # otherwise training replaced it meanwhile
                    raise
        label = "" if showing.step is None else f"step {showing.step:,}   "
        for scene, next_scene in itertools.pairwise(itertools.chain(episode(), [None])):
            if job.stopping or scene is None:
                return
            seconds = scene["seconds"] if next_scene else LAST_SCENE_SECONDS
            print(json.dumps({**scene, "caption": label + scene["caption"], "seconds": seconds}))


def _newest(job: Job) -> Path:
    folder = job.arguments["follow"]
    newest = folder and best_and_last(Path(folder))[1]
    return newest.resolve() if newest else Path(job.arguments["checkpoint"])
