"""One idea has one flag in every command, and the help leads a newcomer to the right command."""

import argparse
import collections
import re
import shlex
import subprocess
import sys

import pytest
from onward._cli import commands, flags, main

from support.paths import ROOT

OWN_DEFAULTS = {"--runs", "--seed", "--precision", "--adapter"}
"""These have a default that depends on the command, and each says so in its help."""


def actions():
    for command in commands.COMMANDS:
        for action in commands.parser_of(command)._actions:
            if action.dest != "help":
                yield command, [action.dest, *action.option_strings][-1], action


def test_a_flag_is_defined_in_one_place(monkeypatch):
    places, add_argument = collections.defaultdict(set), argparse._ActionsContainer.add_argument

    def noting(self, *names, **settings):
        caller = sys._getframe(1)
        places[names[-1]].add((caller.f_code.co_filename, caller.f_lineno))
        return add_argument(self, *names, **settings)

    monkeypatch.setattr(argparse._ActionsContainer, "add_argument", noting)
    used = {name for _, name, _ in actions()}
    assert {name: each for name, each in places.items() if len(each) > 1} == {}
    assert flags.SHARED.keys() <= used


def test_a_flag_is_the_same_in_every_command():
    forms, long_names = collections.defaultdict(set), collections.defaultdict(set)
    for _, name, action in actions():
        default = None if name in OWN_DEFAULTS else str(action.default)
        meaning = action.help.partition(" (")[0]
        forms[name].add((*action.option_strings, action.type, action.metavar, default, meaning))
        for spelling in action.option_strings:
            long_names[spelling].add(name)
    assert [name for name, each in [*forms.items(), *long_names.items()] if len(each) > 1] == []


def test_values_have_one_spelling():
    synonyms = {"float32", "float16", "bfloat16", "f32", "f16", "half", "q4", "q8", "cls", "avg"}
    for command, name, action in actions():
        assert synonyms.isdisjoint(action.choices or ()), (command, name)
        assert action.choices or action.nargs == 0 or action.metavar.isupper(), (command, name)
        assert re.match(r"[a-z]", action.help), (command, name)
        is_repeated = isinstance(action, argparse._AppendAction)
        assert is_repeated == ("may be repeated" in action.help), (command, name)


def test_the_test_runner_spells_its_flags_as_the_commands_do():
    source = (ROOT / "tools/test_runner.cpp").read_text()
    ours = {name: action for _, name, action in actions()}
    theirs = dict(re.findall(r"(?m)^  (--[\w-]+) ([A-Z/]*)", source))
    assert theirs.keys() & ours.keys() == {"--provider", "--optimization", "--quick"}
    assert theirs["--provider"] == ours["--provider"].metavar
    assert "none, basic, extended or all" in source
    assert list(ours["--optimization"].choices) == ["none", "basic", "extended", "all"]


def test_the_docs_name_each_command_and_shared_flag():
    page = (ROOT / "docs/cli.md").read_text()
    names = [*commands.COMMANDS, *(name for name in flags.SHARED if name.startswith("-"))]
    assert [name for name in names if not re.search(f"`{name}[` ]", page)] == []


def test_the_overview_is_short_and_imports_no_command():
    code = "import sys; from onward._cli import main; main(['--help']); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    *lines, modules = result.stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert re.findall(r"(?m)^  (\w+)  ", result.stdout) == list(commands.COMMANDS)
    assert {"onward._cli.run", "onward.genai", "rich", "huggingface_hub"}.isdisjoint(
        modules.split()
    )


@pytest.mark.parametrize("command", commands.COMMANDS)
def test_each_help_has_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    printed = capsys.readouterr().out
    assert printed.startswith(f"usage: onward {command} ")
    if command != "exec":
        commands.parser_of(command).parse_args(shlex.split(printed.splitlines()[-1])[2:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Text and speech:\n  chat"),
        (["quantise", "m.onnx"], "did you mean 'quantize'?"),
        (["xyz"], "there is no command 'xyz'\n`onward --help` lists"),
        (["m.onnx"], "as in `onward info m.onnx`"),
        (["--json", "info"], "expected a command before '--json'"),
    ],
)
def test_a_missing_or_mistyped_command(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "usage"),
    [
        (["chat", "model", "hello"], "chat MODEL [FLAGS]"),
        (["quantize", "model"], "quantize MODEL -o PATH [FLAGS]"),
        (["run", "model", "--thread", "1"], "run MODEL [EXAMPLE...] [FLAGS]"),
        (["compare", "model", "--tolerance", "x"], "compare MODEL [OTHER] [FLAGS]"),
    ],
)
def test_a_mistake_shows_the_commands_own_usage(arguments, usage, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert capsys.readouterr().err.startswith(
        f"usage: onward {usage}\nonward {arguments[0]}: error"
    )
