"""Configs, proposals and labbooks as people and agents write them."""

import json
import os

import pytest

from lab.config.recipes import load_recipe
from lab.config.resolve import resolve
from lab.errors import LabError
from lab.parsing import documents
from lab.scheduling import control
from lab.scheduling.drafts import Draft
from lab.store import inbox, labbook
from lab.store.catalog import Catalog

TOML = 'engine = "puffer"\nenv_name = "drone"\n[train]\n'


def checked(lab, name, text):
    """The config that a baseline in TOML, or an override in JSON, gives."""
    path = lab.write(name, text)
    if name.endswith(".toml"):
        return lab.resolve(path, any_host=True)
    recipe = load_recipe(lab.workspace, "drone_quick").overridden(documents.read(path))
    return resolve(lab.workspace, recipe, any_host=True)


def refusal(lab, name, text):
    with pytest.raises(LabError) as raised:
        checked(lab, name, text).require_ok()
    return str(raised.value)


@pytest.mark.parametrize(
    ("key", "written", "cause"),
    [
        ("gamma", "nan", "finite"),
        ("gamma", "NaN", "finite"),
        ("gamma", "0,9", "decimal point"),
        ("gamma", '"0,9"', "decimal point"),
        ("gamma", ".9", "0 before"),
        ("gamma", "true", "not a number"),
        ("update_epochs", "2.5", "whole number"),
        ("device", "cpu", "double quotes"),
        ("device", "\u201ccpu\u201d", "straight quotes"),
        ("gama", "0.9", "did you mean train.gamma"),
        ("batch_size", "77", "should be"),
    ],
)
def test_a_bad_value_is_refused_by_name_and_line(lab, key, written, cause):
    messages = [refusal(lab, "p.json", f'\n{{\n"train": {{\n"{key}": {written}\n}}}}')]
    if key != "batch_size":
        messages.append(refusal(lab, "b.toml", f"{TOML}{key} = {written}\n"))
    for message in messages:
        assert f"train.{key}" in message
        assert "line 4" in message
        assert cause in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.json", '\n\n{"train": {\n"ent_coef": 0.1,\n"ent_coef": 0.2}}'),
        ("p.json", '\n\n{"train": {\n"ent_coef": 0.1},\n"train.ent_coef": 0.2}'),
        ("p.json", 'Here:\n```json\n{"train": {\n"ent_coef": 0.1,\n"ent-coef": 0.2}}\n```'),
        ("b.toml", f"{TOML}ent_coef = 0.1\nent_coef = 0.2"),
        ("b.toml", f"{TOML}ent_coef = 0.1\nEnt-Coef = 0.2"),
    ],
)
def test_a_repeated_key_is_refused_with_both_lines(lab, name, text):
    message = refusal(lab, name, text)
    assert "train.ent_coef" in message
    assert "on line 4 and line 5" in message


@pytest.mark.needs("pufferlib")
def test_a_knob_and_a_rule_give_their_lines_and_a_set_value_none(lab):
    assert "(b.toml, line 5)" in refusal(
        lab, "b.toml", TOML + '[knobs]\n"train.gamma" = { min = 0, max = 7 }'
    )
    assert "(p.json, line 2)" in refusal(lab, "p.json", '{\n"vec.num_envs": 3,\n"vec.num_workers": 2}')
    (problem,) = lab.resolve("drone_quick", {"train.gamma": "7"}).problems
    assert "line" not in problem.message


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("p.json", '{"train.total_timesteps": 10_000_000, "train.anneal_lr": "False"}', "_ in a number"),
        ("p.json", '{"train.total_timesteps": 1e7, "train.anneal_lr": False}', "False as false"),
        ("p.json", '{"train.total_timesteps":\u00a01e7, "train.anneal_lr": false}', "no-break"),
        ("p.json", '```json {"train.total_timesteps": 1e7, "train.anneal_lr": false} ```', "fence"),
        (
            "reply.md",
            'lr=1:\n```sh\nls\n```\n```json\n{"train": {"total_timesteps": 1e7, "anneal_lr": false}}\n```',
            "fence",
        ),
        ("b.toml", f"```toml\n{TOML}total_timesteps = 1e7\nanneal_lr = false\n```\n", "fence"),
        ("b.toml", f'{TOML}total-timesteps = "10_000_000"\nanneal_lr = False', "False as false"),
    ],
)
def test_a_small_slip_is_read_with_a_warning(lab, name, text, warning):
    config = checked(lab, name, text)
    assert (config.values["train.total_timesteps"], config.values["train.anneal_lr"]) == (10_000_000, False)
    (problem,) = config.problems
    assert problem.level == "warning"
    assert warning in problem.message


def test_two_proposals_in_one_reply_are_refused(lab):
    assert "2 Markdown fences" in refusal(lab, "p.json", "```json\n{}\n```\nor\n```json\n{}\n```")


def test_the_spelling_of_env_name_does_not_change_the_keys(lab):
    spelled = checked(lab, "b.toml", 'Engine = "Puffer"\nenv-name = "CartPole-v1"\n')
    assert spelled.values == checked(lab, "b.toml", 'engine = "puffer"\nenv_name = "CartPole-v1"\n').values


def test_a_scripts_own_keys_take_the_type_of_the_baseline(lab):
    path = lab.workspace.configs / f"{lab.script()}.toml"
    path.write_text(path.read_text().replace("lr = 0.01", 'lr = "3e-4"\nsteps = 5\nsizes = 64'))
    values = lab.resolve("toy", {"train.steps": "1e7", "train.sizes": "64,64"}).values
    assert (
        json.dumps([values[f"train.{name}"] for name in ("lr", "steps", "sizes")])
        == '[0.0003, 10000000, "64,64"]'
    )
    for name, value in (("train.lr", "0,5"), ("train.lr", "true"), ("train.pause", "0,5")):
        assert [problem.key for problem in lab.resolve("toy", {name: value}).problems] == [name]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_accents_survive_any_encoding_and_path(lab, encoding):
    path = lab.write("mes essais (2)/cafe\u0301.TOML", "")
    path.write_bytes('env_name = "Zo\u00eb"\r\n'.encode(encoding))
    document = documents.read(path)
    assert document.values == {"env_name": "Zo\u00eb"}
    assert bool(document.warnings) == (encoding == "cp1252")
    lab.workspace.configs.parent.mkdir()
    path.parent.rename(lab.workspace.configs)
    assert load_recipe(lab.workspace, "caf\u00e9").baseline.values == document.values


@pytest.mark.parametrize(
    "data",
    [
        '\ufeffa = "Zo\u00eb"'.encode("utf-16-be"),
        '\ufeffa = "Zo\u00eb"'.encode("utf-32-be"),
        "# \u2014 pasted\n".encode("cp1252") + 'a = "Zo\u00eb"'.encode(),
        b"# \x81 is in no encoding\n" + 'a = "Zo\u00eb"'.encode("cp1252"),
    ],
    ids=range(4),
)
def test_byte_order_and_a_pasted_line_change_no_value(lab, data):
    lab.write("a.toml", "").write_bytes(data)
    assert documents.read(lab.folder / "a.toml").values == {"a": "Zo\u00eb"}


def test_comments_of_every_kind_keep_the_lines_below_them():
    text = '/**\n * Why: "it" {\n */\n{ # one\n"a": "//*#", // two\n"b": 1, /* three */ }'
    document = documents.parse_json(text, "p.json")
    assert (document.values, document.lines) == ({"a": "//*#", "b": 1}, {"a": 5, "b": 6})


@pytest.mark.parametrize("data", [b"", b"\xff\xfe", b"\xef\xbb\xbf \r\n", b"// nothing yet\n"])
def test_an_empty_override_is_the_baseline_and_an_empty_inbox_no_proposal(lab, data):
    lab.write(lab.workspace.inbox, "").write_bytes(data)
    assert documents.read(lab.workspace.inbox).values == {}
    assert inbox.staged_text(lab.workspace) == ""


def test_the_inbox_keeps_its_line_numbers(lab):
    lab.write(lab.workspace.inbox, '\n\n{"train.lr": true}')
    assert "(next_config.json, line 3)" in lab("run", lab.script(), "--next", code=2).stderr


def test_the_editor_replaces_a_key_however_the_proposal_spelled_it(lab):
    draft = Draft.of_proposal(Catalog(lab.workspace), '{"train.ent-coef": 0.5}')
    assert draft.text_of("train.ent_coef", 0.1) == "0.5"
    assert draft.without("train.ent_coef").written == {}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.json", "{}".ljust(1_000_001), "1 MB"),
        ("p.json", '{"a":' + "[" * 900_000, "32 deep"),
        ("p.json", '{"' + "a." * 400_000 + 'a": 1}', "32 deep"),
        ("b.toml", "a." * 400_000 + "a = 1", "32 deep"),
        ("b.toml", "[" + "a." * 400_000 + "a]", "32 deep"),
        ("b.toml", "a = " + "{a=" * 300_000, "32 deep"),
        ("b.toml", f"\n[{'a' * 500_000}]", "line 2 has over 500 characters"),
        ("b.toml", "a = " + "9" * 5000, "digits"),
        ("b.toml", TOML + "seed = 0x" + "f" * 5000, "not a finite number"),
        ("p.json", json.dumps({f"key{number}": 1 for number in range(2000)}), "nor any key after it"),
    ],
    ids=range(10),
)
def test_an_enormous_file_is_refused(lab, name, text, cause):
    assert cause in refusal(lab, name, text)


def test_32_levels_are_the_most():
    for parse, deep in (
        (documents.parse_json, lambda depth: '{"a":' * depth + "1" + "}" * depth),
        (documents.parse_json, lambda depth: '{"a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"),
        (documents.parse_toml, lambda depth: "[a]\n" + ".".join("a" * (depth - 1)) + " = 1"),
    ):
        assert len(parse(deep(32), "file").values) == 1
        with pytest.raises(LabError, match="32 deep"):
            parse(deep(33), "file")


FIRST = "- 2025-01-01T00:00:00Z | caf\u00e9 | a\r\n"
SECOND = "- 2025-01-02T00:00:00Z | agent | b\n"


@pytest.mark.parametrize(
    "data",
    [
        (FIRST + SECOND).encode("cp1252"),
        (FIRST + SECOND).encode("utf-32"),
        (FIRST + SECOND).replace(" ", "\u00a0").encode(),
        (FIRST + SECOND).replace("T", " ").encode(),
        FIRST.encode("utf-8-sig") + SECOND.encode("utf-8-sig"),
        FIRST.encode() + SECOND.encode("utf-16-le"),
        FIRST.encode("utf-16") + SECOND.encode(),
        FIRST.encode("utf-16") + SECOND.replace("b", "b ").encode(),
        (FIRST + SECOND).encode("utf-16")[:-1],
    ],
    ids=range(9),
)
def test_a_labbook_that_several_programs_wrote_loses_no_entry(lab, data):
    control.prepare(lab.workspace)
    lab.workspace.labbook.write_bytes(data)
    for text in ("\u00fcber\rmore", "last"):
        labbook.add_note(lab.workspace, text)
    read = [(entry.action, entry.observation, entry.details) for entry in labbook.read(lab.workspace)]
    assert read == [
        ("caf\u00e9", "a", ""),
        ("agent", "b", ""),
        ("note", "\u00fcber", "more"),
        ("note", "last", ""),
    ]


def test_a_note_keeps_its_accents_under_an_ascii_locale(lab):
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "| caf" in lab("note", "caf\u00e9", env=plain).stdout
    assert labbook.read(lab.workspace)[0].observation == "caf\u00e9"
