import inspect
import re
import shlex

import pytest

from lab.cli import GROUPS, _fold_command, all_commands, build_app, common


def test_help_lists_each_command_once_under_what_it_is_for(lab, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    panels = re.findall(r"^╭─ (.*?) ─+╮\n(.*?)^╰", lab("--help").stdout, re.MULTILINE | re.DOTALL)
    listed = {title: re.findall(r"^│ ([a-z]+) ", rows, re.MULTILINE) for title, rows in panels}
    assert listed.pop("From installed packages") == ["compete", "league"]
    assert list(listed.items()) == [(title, list(commands)) for title, commands in GROUPS.items()]


@pytest.mark.parametrize("name", all_commands())
def test_a_commands_help_has_examples_that_parse(lab, capsys, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "120")
    examples = re.findall(r"^    (lab .*)", inspect.getdoc(common.load(all_commands()[name])), re.MULTILINE)
    assert examples
    app = build_app([name])
    app.help_print([name])
    shown = capsys.readouterr().out
    for example in examples:
        words = shlex.split(example.partition(" > ")[0])[1:]
        assert words[0] == name and example in shown
        app.parse_args(_fold_command(words), exit_on_error=False)


def test_the_labbooks_earlier_name_still_works(lab):
    lab("note", "hello")
    assert lab.json("journal", "--last", 1) == lab.json("labbook") != []
