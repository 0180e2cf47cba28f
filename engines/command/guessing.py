"""Guesses the objective of a script that names none, from well-known names only."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from engines.command import names

# Best first. Within a tier, a held-out metric beats the kinds before it.
KINDS = (
    (0, re.compile(r"rewards?|rew|returns?|ret")),
    (1, re.compile(r"success(_rate)?|win_rate")),
    (1, re.compile(r"score")),
    (2, re.compile(r"accuracy|acc1?|acc_1|top_?1(_acc(uracy)?)?")),
    (2, re.compile(r"(f1|auc|dice|m?iou|bleu)(_score)?")),
    (2, re.compile(r"(m?log)?loss")),
    (2, re.compile(r"perplexity|ppl|mse|rmse|mae")),
)
AVERAGES = {"mean", "avg", "average", "running", "smoothed"}
FILLERS = {*AVERAGES, *names.PHASES, "episode", "episodic", "ep", "epoch", "final", "total", "set"}
NOT_THE_RESULT = {"bar", "best", "max", "min", "std", "target", "baseline", "random", "expert"}
# A reinforcement learner's loss says nothing of how well it plays.
REINFORCEMENT = {"policy", "value", "actor", "critic", "entropy", "td", "q", "exploration", "episodes", "fps"}
# Supervised learners print these too, so they speak only against a loss that is not held out.
PLAYING = {"epsilon", "reward", "rewards", "return", "returns"}
EPISODE_WINDOW = 20


def guess(metrics: Mapping[str, int], unread: Iterable[str] = ()) -> str | None:
    """`metrics` gives each name with its `Form`. The values of the `unread` names could not be read."""
    words = {word for name in (*metrics, *unread) for word in names.normal(name).split("_")}
    learns_to_act = any(REINFORCEMENT.intersection(names.normal(name).split("_")) for name in metrics)
    plays = not PLAYING.isdisjoint(words)
    ranked = sorted(
        (rank, metrics[name], len(name), name)
        for name in metrics
        if (rank := _rank(name, learns_to_act or (plays and not names.held_out(name))))
    )
    if not ranked:
        return None
    *best, _, name = ranked[0]
    # One agent's reward is not the objective of several.
    rivals = [
        other for *rank, _, other in ranked[1:] if rank == best and names.leaf(other) == names.leaf(name)
    ]
    if not names.held_out(name):
        return None if rivals else name
    # Of XGBoost's `validation_0` and `validation_1`, the last decides, as it does for early stopping.
    return max(
        other for other in metrics if re.sub(r"_\d+(?=\D)", "", other) == re.sub(r"_\d+(?=\D)", "", name)
    )


def _rank(name: str, learns_to_act: bool) -> tuple[int, ...] | None:
    words = names.normal(name).split("_")
    # TensorBoard's tutorial has the phase last, as in `Accuracy/test`.
    own = words if names.leaf(name) in names.PHASES else names.without_phase(names.leaf(name)).split("_")
    core = "_".join(word for word in own if word not in FILLERS)
    for place, (tier, pattern) in enumerate(KINDS):
        if pattern.fullmatch(core) and not NOT_THE_RESULT.intersection(words):
            if core == "loss" and learns_to_act:
                return None
            phase = names.held_out(name)
            closeness = 0 if phase and phase != "test" else 1 if phase else 2
            whole_episodes = bool({"episode", "episodic", "ep", "epoch"}.intersection(words))
            return (
                tier,
                closeness,
                place,
                "final" not in words,
                AVERAGES.isdisjoint(words),
                not whole_episodes,
            )
    return None


def usual_window(objective: str) -> int:
    """CleanRL logs each episode's return, and one episode is too noisy to rank a run by."""
    return EPISODE_WINDOW if names.leaf(objective).endswith("episodic_return") else 1
