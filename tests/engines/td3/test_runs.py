import shutil

import pytest
from PIL import Image
from support import flags, metric_rows

from engines.checkpoints import Checkpoint
from engines.hockey.spec import has_official
from engines.td3.spec import Td3Engine

TINY = {
    "train.total_timesteps": 6000,
    "train.warmup_steps": 1000,
    "train.report_interval": 1000,
    "train.batch_size": 32,
    "env.num_envs": 32,
    "eval.interval": 3000,
    "eval.episodes": 8,
    "eval.final_episodes": 8,
}
SELF_PLAY = {"env.opponent": "self", "selfplay.start_episode": 4, "selfplay.interval": 8}


@pytest.mark.parametrize(
    ("sets", "key", "words"),
    [
        ({"train.buffer_size": 10}, "train.buffer_size", "cannot hold a batch"),
        ({"train.total_timesteps": 100}, "train.warmup_steps", "leave none"),
        ({"critic.value_max": -20}, "critic.value_max", "must exceed"),
        ({"eval.opponent": "stronk"}, "eval.opponent", "a player is weak, strong"),
        ({"actor.hidden_size": "[8]", "actor.num_layers": 3}, "actor.num_layers", "is ignored"),
        ({"selfplay.pool_size": 3}, "env.opponent", "ignored unless"),
    ],
)
def test_rules(lab, sets, key, words):
    assert [
        (problem.key, words in problem.message) for problem in lab.resolve("td3_hockey", sets).problems
    ] == [(key, True)]


def test_how_a_player_trains_is_no_part_of_its_task(lab):
    task = lab.resolve("td3_hockey").task
    assert lab.resolve("td3_classic").task == lab.resolve("td3_hockey", SELF_PLAY).task == task
    assert lab.resolve("td3_hockey", {"eval.opponent": "weak"}).task != task
    assert lab.resolve("td3_hockey", {"env.lookahead": 2}).task == task


@pytest.mark.parametrize("typed", ["[400, 300]", "[400,300]", ' ["400", 0.3k] '])
def test_layers_may_differ_in_size(lab, typed):
    config = lab.resolve("td3_hockey", {"actor.hidden_size": typed}).require_ok()
    assert config.values["actor.hidden_size"] == [400, 300]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("400,300", "write a list as [400,300]"),
        ("[]", "empty list"),
        ("[400, 0]", "outside 1..8192"),
        ("[400", "never closed"),
        ("[[4]]", "not a number"),
    ],
)
def test_bad_layer_sizes(lab, typed, words):
    (problem,) = lab.resolve("td3_hockey", {"critic.hidden_size": typed}).problems
    assert words in problem.message


def test_health(lab):
    engine = lab.resolve("td3_hockey").engine
    assert isinstance(engine, Td3Engine)
    history = {"q/mean": [3.0] * 20, "stats/draw_rate": [0.4] * 20}
    assert not list(engine.health(history))
    sick = {"q/mean": [19.0] * 20, "stats/draw_rate": [0.95] * 20}
    assert [alert.name for alert in engine.health(sick)] == ["Q blow-up", "passive play"]


@pytest.mark.slow
def test_self_play_resumes_whole_and_then_plays_everywhere(lab):
    first = lab.json("run", "td3_quick", "--name", "first", *flags(TINY | SELF_PLAY))
    assert first["eval"]["backend"] == "fast"
    assert [also["backend"] for also in first["eval"].get("also", [])] == ["official"] * has_official()
    assert {"q/min", "critic/grad_norm", "shaping/distance", "stats/goals_for"} <= set(first["metrics"])
    assert len(list(lab.run(first["run_id"]).dir.glob("checkpoints/*.replay.pt"))) == 1

    second = lab.json("resume", "first", "--name", "second", "--set", "train.total_timesteps=7000")
    assert second["resume"]["restores"] == ["weights", "optimiser", "replay", "step", "schedule", "pool"]
    row = metric_rows(lab.run(second["run_id"]))[0]
    for name in ("replay_size", "selfplay/pool_size", "updates", "episodes"):
        assert row[name] >= first["metrics"][name] > 0
    assert row["step"] > first["steps"]
    refusal = lab("run", "td3_quick", "--resume", "first", "--set", "env.derived_inputs=false", code=2).stderr
    assert "env.derived_inputs True" in refusal

    # The file alone knows its inputs and action repeat.
    shutil.copy(second["checkpoint"], "alone.pt")
    arguments = ("--episodes", 8, "--seed", 1, "--set", "eval.opponent=first")
    scored = lab.json("eval", "alone.pt", *arguments)
    assert scored["metrics"] == lab.json("eval", "second", *arguments)["metrics"]
    assert scored["opponent"].startswith(first["run_id"])

    # Its critics are beside the run's file, and not in the copy.
    ahead = (*arguments, "--set", "env.lookahead=2")
    assert lab.json("eval", "second", *ahead)["metrics"] != scored["metrics"]
    assert "put that file beside it" in lab("eval", "alone.pt", *ahead, code=1).stderr

    lab("watch", "second", "--gif", "game.gif", "--episodes", 1)
    with Image.open("game.gif") as gif:
        assert gif.n_frames > 5


@pytest.mark.slow
def test_td3_learns_a_gymnasium_environment_and_a_seed_repeats(lab):
    lab.write(
        "aim.py",
        """
        import gymnasium, numpy as np

        class Aim(gymnasium.Env):
            observation_space = gymnasium.spaces.Box(-1, 1, (1,))
            action_space = gymnasium.spaces.Box(2, 6, (1,))

            def reset(self, seed=None, options=None):
                super().reset(seed=seed)
                self.mark = self.np_random.uniform(-1, 1, 1).astype(np.float32)
                return self.mark, {}

            def step(self, action):
                return self.mark, -abs(float(action[0] - 4 - self.mark[0])), True, False, {}
        """,
    )
    sizes = {
        "actor.hidden_size": 32,
        "critic.hidden_size": 32,
        "train.batch_size": 64,
        "train.lr_critic": 0.01,
        "train.steps_per_update": 2,
        "train.average_actor": False,
    }
    sets = {"env_name": "aim:Aim", "train.total_timesteps": 1000, "train.warmup_steps": 200, **sizes}
    one, two = (lab.json("run", "td3_pendulum", *flags(sets)) for _ in range(2))
    assert one["eval"]["metrics"]["mean_reward"] > -0.15
    assert one["eval"] == two["eval"]
    assert "discrete actions" in lab("check", "td3_pendulum", "--set", "env_name=CartPole-v1", code=2).stderr
    assert "no picture" in lab("watch", "--gif", "no.gif", code=2).stderr


@pytest.mark.slow
def test_ppo_learns_hockey_and_joins_a_league(lab):
    sets = {"train.total_timesteps": 700_000, "eval.final_episodes": 200, "eval.also_official": False}
    run = lab.json("run", "hockey_ppo", "--name", "ppo", *flags(sets))
    assert run["eval"]["metrics"]["win_rate"] > 0.3
    assert lab.json("league", "random", "ppo", "--games", 100)["players"][0]["player"] == "ppo"


@pytest.mark.slow
def test_an_opponent_stays_pinned_and_a_run_plays_without_its_sparring_partner(lab):
    partner = lab.json("run", "td3_quick", *flags(TINY))["run_id"]
    lab.json(
        "run",
        "td3_quick",
        "--name",
        "pupil",
        *flags(TINY | {"env.opponent": "latest", "eval.opponent": "latest"}),
    )
    assert lab.json("eval", "pupil")["opponent"].startswith(partner)
    shutil.rmtree(lab.run(partner).dir)
    assert lab.json("eval", "pupil", "--set", "env.opponent=strong")["opponent"] == "strong"
    lab("queue", "pause")
    waiting = lab.queue("td3_quick")
    assert "still queued" in lab("check", "td3_quick", "--set", f"env.opponent={waiting}", code=2).stderr


@pytest.mark.slow
def test_a_bot_is_scored_and_watched_like_a_run(lab):
    scores = lab.json("eval", "strong", "--set", "eval.opponent=random", "--episodes", 100, "--seed", 1)
    assert scores["metrics"]["win_rate"] > 2 * scores["metrics"]["loss_rate"]
    lab("watch", "weak", "--gif", "bots.gif", "--episodes", 1)
    with Image.open("bots.gif") as gif:
        assert gif.n_frames > 5


@pytest.mark.slow
def test_runs_on_the_gymnasium_id_join_a_league(lab):
    sets = {
        "env_name": "lab/Hockey-v0",
        "train.total_timesteps": 2100,
        "eval.episodes": 1,
        "eval.final_episodes": 1,
    }
    for baseline in ("td3_pendulum", "mlx_td3_pendulum"):
        lab.json("run", baseline, "--name", baseline, *flags(sets))
    table = lab.json("league", "strong", "td3_pendulum", "mlx_td3_pendulum", "--games", 10)["players"]
    assert [row["wins"] + row["draws"] + row["losses"] for row in table] == [20] * 3
    warm = lab.resolve("td3_pendulum", sets | {"env.mode": "TRAIN_DEFENSE"}).engine
    last = (run := lab.runs()[0]).dir / run.last_checkpoint
    assert warm.restoration(Checkpoint.read(last), False).loses["replay"] == "env.mode was None"
