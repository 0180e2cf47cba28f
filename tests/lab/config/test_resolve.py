import json

import pytest
from older_workspace import write_workspace

from lab.config.recipes import load_recipe
from lab.config.resolve import resolve
from lab.errors import LabError
from lab.parsing import documents


def errors(config):
    return {problem.key: problem for problem in config.problems if problem.level == "error"}


@pytest.mark.needs("pufferlib")
def test_layers_apply_in_order(lab):
    config = lab.resolve("drone_quick", {"train.gamma": "0.9"}, {"train.gamma": 0.8, "train.ent_coef": 0.5})
    assert config.ok
    assert (config.values["train.gamma"], config.values["train.ent_coef"]) == (0.9, 0.5)
    assert config.values["train.bptt_horizon"] == 32


def test_all_problems_come_at_once_with_the_nearest_value(lab):
    sets = {"train.learnig_rate": "1", "train.gamma": "2", "vec.num_envs": "57", "train.update_epochs": "2.5"}
    found = errors(lab.resolve("drone_studio", sets, any_host=True))
    assert "did you mean train.learning_rate?" in found.pop("train.learnig_rate").message
    nearest = {key: problem.nearest for key, problem in found.items()}
    assert nearest == {"train.gamma": 0.999999, "vec.num_envs": 56, "train.update_epochs": 2}


@pytest.mark.needs("pufferlib")
def test_an_override_changes_only_tunable_keys_but_may_restate_others(lab):
    assert lab.resolve("drone_quick", override={"env_name": "drone", "eval.interval": 250000.0}).ok
    refused = lab.resolve("drone_quick", override={"eval.final_episodes": 2, "env_name": "CartPole-v1"})
    assert set(errors(refused)) == {"eval.final_episodes", "env_name"}
    assert lab.resolve("drone_quick", {"eval.final_episodes": "2"}).ok


@pytest.mark.needs("pufferlib")
def test_a_wrong_derived_value_is_refused_with_the_right_one(lab):
    stale = lab.resolve("drone_quick", override={"train.bptt_horizon": 16, "train.batch_size": 8192})
    assert errors(stale)["train.batch_size"].nearest == 4096
    right = {"train.bptt_horizon": 16, "train.batch_size": 4096}
    assert lab.resolve("drone_quick", override=right).ok
    assert lab.resolve("drone_quick", {"env.num_envs": "1"}, right).values["train.batch_size"] == 128


def test_no_override_changes_the_task(lab):
    task = lab.resolve("drone_quick").task
    assert lab.resolve("drone_quick", override={"env.num_drones": 1, "train.seed": 3}).task == task
    assert lab.resolve("drone_full").task == task
    assert lab.resolve("drone_quick", {"eval.env.num_drones": "1"}).task != task


@pytest.mark.needs("pufferlib")
def test_knobs_open_and_narrow(lab):
    toy = lab.script()
    assert lab.resolve(toy, override={"train.lr": "3e-4"}).values["train.lr"] == 3e-4
    assert errors(lab.resolve(toy, override={"train.lr": 2}))["train.lr"].nearest == 1.0
    assert set(errors(lab.resolve(toy, override={"train.pause": 1}))) == {"train.pause"}
    narrowed = lab.write(
        "narrow.toml",
        """
        engine = "puffer"
        env_name = "drone"
        [knobs]
        "train.gamma" = { min = 0.9, max = 0.995 }
        "policy.hidden_size" = { choices = [32, 64] }
        """,
    )
    assert lab.resolve(narrowed, override={"policy.hidden_size": 32}).ok
    assert errors(lab.resolve(narrowed, override={"train.gamma": 0.5}))["train.gamma"].nearest == 0.9


@pytest.mark.parametrize(
    "knob",
    [
        '"eval.seed" = { min = 1, max = 2 }',
        '"train.gama" = { min = 0, max = 1 }',
        '"train.gamma" = { min = 0, max = 7 }',
        '"train.gamma" = { low = 0 }',
    ],
)
@pytest.mark.needs("pufferlib")
def test_a_bad_knob_is_refused(lab, knob):
    path = lab.write("bad.toml", f'engine = "puffer"\nenv_name = "drone"\n[knobs]\n{knob}\n')
    assert [key.split(".")[0] for key in errors(lab.resolve(path))] == ["knobs"]


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("train.total_timesteps", "1e7", 10_000_000),
        ("train.total_timesteps", "10_000_000", 10_000_000),
        ("train.anneal_lr", "False", False),
        ("train.device", "MPS", "mps"),
        ("train.learning-rate", "3e-4", 3e-4),
    ],
)
def test_values_are_read_as_people_write_them(lab, key, written, value):
    config = lab.resolve("drone_quick", {key: written}, any_host=True)
    assert config.ok
    assert config.values[key.replace("-", "_")] == value


@pytest.mark.parametrize("value", [True, "0,003", float("nan"), [1], None])
@pytest.mark.needs("pufferlib")
def test_what_is_no_number_is_refused(lab, value):
    config = lab.resolve("drone_quick", override={"train.learning_rate": value})
    assert set(errors(config)) == {"train.learning_rate"}


@pytest.mark.parametrize(
    "data",
    [
        b'{"train.seed": 7}',
        b'\xef\xbb\xbf{"train":\r\n{"seed": 7}}',
        '{"train": {"seed": 7}}'.encode("utf-16"),
        b'Here it is:\n```json\n{"train": {"seed": 7,}} // why\n```',
    ],
)
def test_files_are_read_in_any_usual_form(tmp_path, data):
    (tmp_path / "p.json").write_bytes(data)
    assert documents.read(tmp_path / "p.json").values == {"train.seed": 7}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"train": {"seed": 1}, "train.seed": 2}', "train.seed is given twice"),
        ('{\n"train": }', "line 2"),
        ("[1]", "one object"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(text, complaint):
    with pytest.raises(LabError, match=complaint):
        documents.parse_json(text, "p.json")


def test_a_workspace_baseline_shadows_a_shipped_one(lab):
    lab.script(name="drone_quick")
    assert lab.resolve("drone_quick").engine.name == "command"


@pytest.mark.needs("pufferlib")
def test_check_prints_its_document_and_exits_2(lab):
    report = lab.json("check", "drone_quick", "--set", "train.gamma=3", code=2)
    assert (report["ok"], report["problems"][0]["key"]) == (False, "train.gamma")
    assert lab.json("check", "drone_quick")["config"]["train"]["batch_size"] == 8192
    assert "did you mean drone_quick?" in lab("check", "drone_quik", code=2).stderr
    assert not lab.workspace.root.exists()


def test_every_shipped_baseline_is_valid_and_described(lab):
    listed = lab.json("configs")
    assert {"drone_quick", "drone_full", "drone_studio"} <= {item["name"] for item in listed}
    for item in listed:
        assert item["description"].endswith(".")
        assert not lab.resolve(item["name"], any_host=True).problems


def test_schema_comes_from_the_spec(lab):
    rate = lab.json("schema", "drone_quick")["$defs"]["Train"]["properties"]["learning_rate"]
    assert (rate["minimum"], rate["maximum"]) == (1e-6, 1)
    proposals = json.loads(lab("schema", lab.script(), "--override").stdout)["properties"]["train"][
        "properties"
    ]
    assert proposals["lr"]["maximum"] == 1.0
    assert "pause" not in proposals
    assert len(lab.json("schema")["anyOf"]) >= 2


def test_every_sample_override_passes(lab):
    write_workspace(lab.workspace)
    root = lab.workspace.root
    overrides = [*root.glob("runs/*/override.json"), *root.glob("proposals/*.json")]
    baseline = load_recipe(lab.workspace, str(root / "configs/baseline_full.json"))
    assert len(overrides) == 33
    for path in overrides:
        assert not errors(resolve(lab.workspace, baseline.overridden(documents.read(path)), any_host=True)), (
            path
        )
