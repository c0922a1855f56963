"""Generates docs/cli.md and docs/python.md from the code: python -m tests.write_references"""

import argparse
import dataclasses
import inspect
import re
import textwrap
from annotationlib import Format, get_annotations
from functools import cached_property
from importlib import import_module
from typing import get_type_hints

import promptreg_nb as pr
from promptreg_nb.cli.arguments import add_options
from promptreg_nb.cli.main import COMMANDS
from tests import ROOT

COMMAND = "python -m tests.write_references"
NOTICE = f"<!-- Generated from the code by `{COMMAND}`. Do not edit. -->"
MAX_SIGNATURE_WIDTH = 100
# The page that explains each command.
COMMAND_PAGES = {
    "run": "gate.md",
    "accept": "versions.md#accepting-a-change",
    "plan": "ci.md#estimating-a-runs-calls",
    "init": "suite.md#creating-a-suite",
    "lab": "notebooks.md",
    "history": "versions.md#history-and-comparing-runs",
    "compare": "versions.md#history-and-comparing-runs",
    "blame": "blame.md",
    "repair": "repair.md",
    "ablate": "blame.md#ablation",
    "matrix": "matrix.md",
    "calibrate": "calibration.md",
    "labels": "review.md#in-a-spreadsheet",
    "cases": "importing.md",
}
CLI_INTRODUCTION = """\
`promptreg COMMAND --help` prints the same options, and `promptreg --version` the version. Spell each option in full: a
prefix is not matched. [Exit codes](ci.md#exit-codes) are 0 for pass, 1 for fail, 2 for bad input or a crash, and 3 for
inconclusive."""
PYTHON_INTRODUCTION = """\
Every name is an attribute of the package: `import promptreg_nb as pr`. An option has the name of its
[command-line flag](cli.md), with `_` for `-`. Bad input raises `pr.InputError`."""


def format_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def format_argument(action):
    """Return the flags and the value of an argparse `action`, such as `--out FILE`."""
    value = "|".join(map(str, action.choices)) if action.choices else action.metavar or action.dest.upper()
    if not action.option_strings:
        return {"?": f"[{value}]", "*": f"[{value} ...]", "...": f"[{value} ...]"}.get(action.nargs, value)
    flags = ", ".join(action.option_strings)
    return flags if action.nargs == 0 else f"{flags} {value}"


def format_argument_table(actions):
    rows = [[f"`{format_argument(action)}`", (action.help or "") % vars(action)] for action in actions]
    return format_table(["Argument", "Meaning"], rows)


def list_command_blocks(name, summary, parser, shared_actions):
    """Yield the Markdown blocks for the command `name`, or for each of its subcommands."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                subparser = action.choices[choice.dest]
                yield from list_command_blocks(f"{name} {choice.dest}", choice.help, subparser, shared_actions)
            return
    shared_keys = {(action.dest, action.help) for action in shared_actions}
    own_actions = [action for action in parser._actions if (action.dest, action.help) not in shared_keys]
    shared_flags = [f"`{action.option_strings[0]}`" for action in parser._actions if action not in own_actions]
    positionals = [format_argument(action) for action in own_actions if not action.option_strings]
    yield f"## promptreg {name}"
    yield f"{summary[0].upper()}{summary[1:]}. [Details]({COMMAND_PAGES[name.split()[0]]})."
    yield f"```\n{' '.join(['promptreg', name, *positionals, '[OPTIONS]'])}\n```"
    yield format_argument_table(action for action in own_actions if action.dest != "help")
    if shared_flags:
        yield f"[Shared options](#shared-options): {', '.join(shared_flags)}."


def render_cli_reference():
    shared_parser = argparse.ArgumentParser(add_help=False)
    add_options(shared_parser)
    blocks = ["# CLI reference", NOTICE, CLI_INTRODUCTION]
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"promptreg_nb.cli.commands.{name}").add_arguments(parser)
        blocks += list_command_blocks(name, summary, parser, shared_parser._actions)
    blocks += ["## Shared options", "A `VARIANT` is any [form of a side](suite.md#the-two-sides)."]
    return "\n\n".join([*blocks, format_argument_table(shared_parser._actions)]) + "\n"


def format_signature(name, function, max_width=None):
    """Return the signature of `function` with its annotations as written, and without `self`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    signature = signature.replace(parameters=[value for key, value in signature.parameters.items() if key != "self"])
    if inspect.isclass(function):
        signature = signature.replace(return_annotation=signature.empty)
    return name + signature.format(max_width=max_width and max_width - len(name), quote_annotation_strings=False)


def list_docstring_blocks(docstring):
    """Yield Markdown for a Google-style `docstring`: `Args` is a table, and another indented part is a list or code."""
    for paragraph in docstring.split("\n\n"):
        heading, _, body = paragraph.partition("\n    ")
        items = re.sub(r"\n {5,}", " ", body).split("\n    ")
        if paragraph.startswith("    "):
            yield f"```\n{textwrap.dedent(paragraph)}\n```"
        elif heading == "Args:":
            pairs = (item.split(": ", 1) for item in items)
            yield format_table(["Argument", "Meaning"], [[f"`{name}`", meaning] for name, meaning in pairs])
        elif body:
            yield "\n".join([heading, "", *(f"- {item}" for item in items)])
        elif paragraph:
            yield paragraph


def get_summary(value):
    return " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())


def list_member_rows(owner):
    """Yield a table row for each public field, property and method that the class `owner` defines."""
    if dataclasses.is_dataclass(owner):
        for name, annotation in get_annotations(owner, format=Format.STRING).items():
            if not name.startswith("_"):
                yield [f"`{name}: {annotation}`", ""]
    for name, member in vars(owner).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            yield [f"`{name}: {get_annotations(getter, format=Format.STRING)['return']}`", get_summary(getter)]
        elif inspect.isfunction(member) or isinstance(member, classmethod):
            yield [f"`{format_signature(name, getattr(owner, name))}`", get_summary(member)]


def list_object_blocks(name, value):
    """Yield the Markdown blocks for the function or class `value`."""
    yield f"### {name}"
    is_result = dataclasses.is_dataclass(value)
    if inspect.isfunction(value) or not (is_result or issubclass(value, Exception | dict)):
        yield f"```\n{format_signature(name.removeprefix('class '), value, MAX_SIGNATURE_WIDTH)}\n```"
    docstring = inspect.getdoc(value) or ""
    # A dataclass without a docstring gets its signature as one.
    if not docstring.startswith(f"{value.__name__}("):
        yield from list_docstring_blocks(docstring)
    if inspect.isclass(value) and (rows := list(list_member_rows(value))):
        yield format_table(["Member", "Meaning"], rows)


def format_link(heading):
    anchor = heading.replace(".", "").replace(" ", "-").lower()
    return f"[`{heading.removeprefix('class ')}`](#{anchor})"


def render_python_reference():
    exports = {f"pr.{name}": getattr(pr, name) for name in sorted(pr.__all__, key=str.lower)}
    functions = {name: value for name, value in exports.items() if inspect.isfunction(value)}
    # The prefix keeps the anchors of `pr.Run` and `pr.run` distinct.
    classes = {f"class {name}": value for name, value in exports.items() if inspect.isclass(value)}
    return_types = {get_type_hints(function).get("return") for function in functions.values()}
    result_types = {
        value.__name__: value for value in return_types - {*classes.values()} if dataclasses.is_dataclass(value)
    }
    sections = {
        "Functions": functions,
        "Charts": {f"pr.charts.{name}": getattr(pr.charts, name) for name in pr.charts.__all__},
        "Classes": classes,
        "Results": dict(sorted(result_types.items())),
    }
    contents = "\n".join(
        f"- **{title}:** " + ", ".join(map(format_link, objects)) for title, objects in sections.items()
    )
    blocks = ["# Python reference", NOTICE, PYTHON_INTRODUCTION, contents]
    for title, objects in sections.items():
        blocks.append(f"## {title}")
        for name, value in objects.items():
            blocks += list_object_blocks(name, value)
    return "\n\n".join(blocks) + "\n"


RENDERERS = {"cli.md": render_cli_reference, "python.md": render_python_reference}

if __name__ == "__main__":
    for file_name, render_page in RENDERERS.items():
        (ROOT / "docs" / file_name).write_text(render_page(), encoding="utf-8", newline="\n")
