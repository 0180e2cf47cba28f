"""Ranking players that the bots cannot tell apart."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from support import flags, metric_rows

from engines.hockey import ratings
from engines.hockey.matches import MatchSettings
from engines.hockey.players import load_player
from engines.hockey.selfplay import MAX_PAST_SELVES, PastSelves
from lab_hockey import pairings


def test_a_performance_rating_is_where_the_result_is_expected():
    sweep, even = np.array([[20, 0, 0]]), np.array([[5, 10, 5]] * 2)
    assert ratings.performance(sweep, np.array([1500.0])) == pytest.approx(1500 + 400 * math.log10(41))
    assert ratings.performance(even, np.array([800.0, 2000.0])) == pytest.approx(1400)


def test_a_panels_interval_covers_the_true_rating():
    rng, rates = np.random.default_rng(0), np.array([[0.9, 0.08, 0.02], [0.2, 0.6, 0.2]])
    share = (rates @ [1, 0.5, 0]).mean()
    true = 1000 + 400 * math.log10(share / (1 - share))
    found = [ratings.against_panel(rng.multinomial(100, rates), seed)[1] for seed in range(100)]
    assert 90 <= sum(low <= true <= high for low, high in found) < 100


def test_a_learner_is_rated_against_its_past():
    versions = iter(["random", "random", "strong", "strong", "strong", "random"])
    past = PastSelves(lambda: {"name": next(versions)}, lambda weights: load_player(weights["name"]))
    first, same, *better, relapse = (past.rate(MatchSettings(), 200, 0, lambda: None) for _ in range(6))
    assert first == 1000
    assert [same, relapse] == pytest.approx([1000, 1000], abs=60)
    assert min(better) > 1080
    assert len(past.versions) == MAX_PAST_SELVES
    assert past.versions[0]["number"] == 0


@pytest.mark.parametrize("baseline", ["td3_selfplay", "hockey_ppo", "dreamer_hockey", "hockey_champion"])
def test_a_panel_is_one_task_however_it_is_written(lab, baseline):
    spellings = "[weak, strong, random]", '["random", "mixed"]', "strong, Random,weak", "[weak,mixed,random]"
    configs = [lab.resolve(baseline, {"eval.opponent": typed}).require_ok() for typed in spellings]
    assert {(config.task, config.engine.objective.metric) for config in configs} == {
        (configs[0].task, "rating")
    }
    assert lab.resolve(baseline).engine.objective.metric == "win_rate"
    assert lab.resolve(baseline, {"eval.opponent": "[weak, random]"}).task != configs[0].task
    assert "stronk" in lab.resolve(baseline, {"eval.opponent": "[weak, stronk]"}).problems[0].message


def test_a_path_with_a_comma_is_one_player(lab):
    lab.write("lr=1,seed=2.pth", "")
    opponent = lab.resolve("td3_hockey", {"eval.opponent": "lr=1,seed=2.pth"}).values["eval.opponent"]
    assert opponent.endswith("/lr=1,seed=2.pth")


@pytest.mark.parametrize("baseline", ["td3_selfplay", "hockey_champion"])
def test_self_play_keeps_its_best_checkpoint_only_where_something_ranks_them(lab, baseline):
    assert lab.resolve(baseline).values["autopilot.save_strategy"] == "latest"
    for panel, kept in (("[Weak, strong]", "latest"), ("[self]", "latest"), ("[weak, mine:agent]", "best")):
        assert lab.resolve(baseline, {"eval.opponent": panel}).values["autopilot.save_strategy"] == kept
    assert "ranks nothing" in lab.resolve(baseline, {"eval.opponent": "self"}).problems[0].message


@pytest.mark.parametrize(
    ("baseline", "sets", "words"),
    [
        ("hockey_ppo", {"env.opponent": "self", "vec.num_workers": 2, "vec.num_envs": 2}, "one pool"),
        ("td3_quick", {"eval.lookahead": 2}, "not the one that is saved"),
        ("hockey_ppo", {"objective": "rating"}, "only a panel"),
        ("dreamer_hockey", {"env.lookahead": 1}, "no guide"),
        ("hockey_ppo", {"eval.lookahead": 1}, "no guide"),
        ("td3_selfplay", {"selfplay.players": '["self"]'}, "a player is"),
    ],
)
def test_rules(lab, baseline, sets, words):
    assert words in lab.resolve(baseline, sets, any_host=True).problems[0].message


def test_pairings_are_shaded_by_the_lead():
    def entrant(name, other, *counts):
        return {
            "player": name,
            "against": {other: dict(zip(("wins", "draws", "losses"), counts, strict=True))},
        }

    winner, loser, even = entrant("a", "b", 4, 0, 0), entrant("b", "a", 0, 0, 4), entrant("c", "a", 1, 2, 1)
    pairs = (winner, loser), (loser, winner), (even, winner), (winner, winner)
    assert [pairings.shade(*pair) for pair in pairs] == ["#5aa5e1", "#f0963c", "#f5f5f5", None]


@pytest.mark.slow
def test_lab_eval_takes_a_panel_or_the_player_itself(lab):
    scored = lab.json("eval", "strong", "--set", "eval.opponent=random,weak", "--episodes", 199, "--seed", 1)
    metrics, (low, high) = scored["metrics"], scored["intervals"]["rating"]
    share = (200 * (metrics["win_rate"] + metrics["draw_rate"] / 2) + 1) / 202
    assert (scored["episodes"], scored["opponent"]) == (200, "random, weak")
    assert metrics["rating"] == pytest.approx(1000 + 400 * math.log10(share / (1 - share)))
    assert 1000 < low < metrics["rating"] < high
    assert metrics["win_rate"] == pytest.approx((metrics["random/win_rate"] + metrics["weak/win_rate"]) / 2)
    arguments = "eval", "strong", "--episodes", 40, "--seed", 1, "--set"
    assert (
        lab.json(*arguments, "eval.opponent=self")["metrics"]
        == lab.json(*arguments, "eval.opponent=strong")["metrics"]
    )


@pytest.mark.slow
def test_ppo_plays_itself_is_ranked_by_a_panel_and_resumes_with_its_pool(lab):
    sets = {
        "train.total_timesteps": 500_000,
        "env.opponent": "self",
        "selfplay.start_episode": 500,
        "selfplay.mirror": True,
        "eval.opponent": "[random, weak]",
        "eval.interval": 150_000,
        "eval.episodes": 100,
        "eval.final_episodes": 100,
    }
    first = lab.json("run", "hockey_ppo", "--name", "first", *flags(sets))
    assert first["score"] == first["eval"]["metrics"]["rating"]
    run = lab.run(first["run_id"])
    assert run.headline_first(first["metrics"])[:2] == ["eval/rating", "eval/self_rating"]
    climb = [row["eval/self_rating"] for row in metric_rows(run) if "eval/self_rating" in row]
    assert climb[0] == 1000 != climb[-1]
    assert first["metrics"]["selfplay/pool_size"] > 1
    second = lab.json("resume", "first", "--set", "train.total_timesteps=520000")
    assert "pool" in second["resume"]["restores"]
    assert second["metrics"]["selfplay/pool_size"] >= first["metrics"]["selfplay/pool_size"]
    state = torch.load(Path(second["checkpoint"]).with_suffix(".state.pt"))
    assert state["pool"]["past"][-1]["rating"] == climb[-1]

    arguments = "eval", "first", "--episodes", 20, "--seed", 1
    own, same, other = (
        lab.json(*arguments, *flags(sets))["metrics"]
        for sets in ({}, {"env.action_repeat": 2}, {"env.action_repeat": 1})
    )
    assert own == same != other
    assert "env.pbrs_scale is for training" in lab(*arguments, "--set", "env.pbrs_scale=1").stderr
