import itertools

import pytest

from engines import host
from engines.puffer.constants import envs_per_batch
from engines.util.gpus import present_devices

SMALL = {"env.num_envs": 2, "env.num_drones": 2, "train.bptt_horizon": 16}  # a batch of 64 for each copy


@pytest.mark.parametrize(
    ("sets", "key", "level", "nearest"),
    [
        ({"vec.num_envs": 7, "vec.num_workers": 4}, "vec.num_envs", "error", 8),
        ({"vec.num_envs": 8, "vec.num_workers": 4, "vec.batch_size": 3}, "vec.batch_size", "error", 2),
        ({"vec.num_envs": 12, "vec.num_workers": 6, "vec.batch_size": 8}, "vec.batch_size", "error", 6),
        ({"vec.num_envs": 4, "vec.batch_size": 2}, "vec.batch_size", "error", 4),
        ({"vec.num_envs": 2, "vec.num_workers": 2, "vec.backend": "Serial"}, "vec.num_workers", "error", 1),
        ({"train.batch_size": 100}, "train.batch_size", "error", 64),
        ({"train.minibatch_size": 128}, "train.minibatch_size", "error", 64),
        ({"train.minibatch_size": 30}, "train.minibatch_size", "error", 32),
        ({"train.max_minibatch_size": 48}, "train.max_minibatch_size", "error", 32),
        ({"train.minibatch_size": 48, "train.update_epochs": 1}, "train.minibatch_size", "warning", 32),
        ({"vec.num_envs": 32, "train.total_timesteps": 1000}, "train.total_timesteps", "error", 2048),
        ({"vec.num_envs": 32, "train.total_timesteps": 3000}, "train.total_timesteps", "warning", 4096),
        ({"train.bptt_horizon": 1}, "train.bptt_horizon", "error", 2),
        ({"train.compile_mode": "max-autotune"}, "train.compile_mode", "warning", None),
        ({"eval.max_steps": 10}, "eval.max_steps", "error", 400),
        ({"objective": "score"}, "objective", "error", None),
    ],
)
def test_each_rule_names_its_key_and_the_nearest_value(lab, sets, key, level, nearest):
    (problem,) = lab.resolve("drone_quick", SMALL | sets, any_host=True).problems
    assert (problem.key, problem.level, problem.nearest) == (key, level, nearest)
    if nearest is not None:
        assert not lab.resolve("drone_quick", SMALL | sets | {key: nearest}, any_host=True).problems


def test_the_automatic_vectoriser_batch_is_always_valid():
    for workers, each in itertools.product(range(1, 30), range(1, 5)):
        batch = envs_per_batch(None, "auto", workers * each, workers)
        assert batch % each == 0 == workers * each % batch
    assert envs_per_batch(None, "auto", 4, 1) == 4


def test_a_smaller_minibatch_is_kept_and_a_whole_one_follows_the_batch(lab):
    def sizes(train, override):
        path = lab.write("b.toml", f'engine = "puffer"\nenv_name = "drone"\n[train]\n{train}')
        values = lab.resolve(path, override=override).require_ok().values
        return [values[f"train.{name}_size"] for name in ("batch", "minibatch", "max_minibatch")]

    assert sizes("minibatch_size = 1024", {"train.bptt_horizon": 64}) == [16384, 1024, 1024]
    assert sizes("minibatch_size = 1024", {"env.num_envs": 2}) == [256, 256, 256]
    assert sizes("minibatch_size = 8192\nbatch_size = 8192", {"train.bptt_horizon": 64}) == [16384] * 3
    assert sizes("minibatch_size = 8192", {"train.bptt_horizon": 64}) == [16384, 8192, 8192]


@pytest.mark.parametrize(
    ("line", "level"), [("minibatch_size = 1000", "error"), ("batch_size = 64", "warning")]
)
def test_a_baselines_own_sizes_are_never_silently_replaced(lab, line, level):
    (problem,) = lab.resolve(
        lab.write("b.toml", f'engine = "puffer"\nenv_name = "drone"\n[train]\n{line}')
    ).problems
    assert problem.level == level


def test_rules_about_this_machine_are_skipped_for_any_host(lab):
    workers = host.physical_cores() + 1
    absent = next(device for device in ("mps", "cuda") if device not in present_devices())
    sets = {"vec.num_envs": workers, "vec.num_workers": workers, "train.device": absent}
    assert {problem.key for problem in lab.resolve("drone_quick", sets).problems} == set(sets) - {
        "vec.num_envs"
    }
    assert lab.resolve("drone_quick", sets, any_host=True).ok


def test_a_missing_environment_says_how_to_get_it(lab):
    (problem,) = lab.resolve(lab.write("pp.toml", 'env_name = "puffer_drone_pp"')).problems
    assert problem.key == "env_name"
    assert 'python = "/path/to' in problem.message


def test_drone_pp_has_its_own_objective_and_a_pinned_evaluation(lab):
    path = lab.write("pp.toml", 'env_name = "puffer_drone_pp"\n[env]\nnum_envs = 4\nnum_drones = 8')
    config = lab.resolve(path, override={"env.num_drones": 1}, any_host=True)
    assert (config.engine.objective.metric, config.engine.objective.tie_breaker) == ("perfect_deliv", "score")
    assert (config.values["train.batch_size"], config.values["eval.env.num_drones"]) == (4 * 32, 8)
    assert config.task == lab.resolve(path, any_host=True).task


@pytest.mark.parametrize(
    ("history", "names"),
    [
        ({"clipfrac": [0.1] * 20, "entropy": [1.0] * 20}, []),
        ({"clipfrac": [0.0] * 20}, ["clip fraction"]),
        ({"clipfrac": [0.0] * 20, "learning_rate": [1e-6]}, []),
        ({"entropy": [1.6] + [0.001] * 20}, ["entropy collapse"]),
        ({"entropy": [2.9] + [-12.0] * 20}, ["entropy collapse"]),
    ],
)
def test_health_checks(lab, history, names):
    assert [alert.name for alert in lab.resolve("drone_quick").engine.health(history)] == names
