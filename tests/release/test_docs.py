"""The manual's examples run, its links lead somewhere, and it names every option."""

import inspect
import re
import shlex
import shutil

import click
import pytest

import gpuseg
from gpuseg.cli.commands import cli
from gpuseg.method.presets import PRESETS
from tests.command import invoke, tree
from tests.data import ROOT

README, PYTHON = ROOT / "README.md", ROOT / "docs" / "python.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for kind, code in FENCED.findall(read(page)) if kind == language]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def samples(folder):
    shutil.copytree(ROOT / "sample_images", folder / "sample_images")


def test_the_readmes_commands_run(samples):
    lines = [line for code in blocks(README, "sh") for line in code.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("gpuseg ")]
    assert commands
    for _, *arguments in commands:
        before = tree()
        invoke(*arguments, "--device", "cpu")
        assert arguments[0] != "segment" or tree() != before


def test_the_python_example_runs(samples):
    names = {}
    exec(blocks(PYTHON, "python")[0], names)
    assert names["result"].labels.shape == names["image"].shape


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCED.sub("", read(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        is_unwritten = target.name == "performance.md" and len(anchors(target)) < 2
        assert not anchor or is_unwritten or anchor in anchors(target), link


@pytest.mark.parametrize(
    "command",
    [cli, *(cli.get_command(None, name) for name in cli.list_commands(None))],
    ids=lambda command: command.name,
)
def test_every_option_is_named(command):
    named = set(re.findall(r"(?<![\w-])--?\w[\w-]*", "\n".join(map(read, PAGES))))
    options = [option for option in command.params if isinstance(option, click.Option)]
    assert [each.opts for each in options if not named & {*each.opts, *each.secondary_opts}] == []


def test_the_help_explains_each_preset():
    _, presets = invoke("segment", "--help").output.split("Presets:")
    assert set(re.findall(r"^ +(\w+)  +\w", presets, re.MULTILINE)) == set(PRESETS)


def test_every_keyword_of_segment_is_named():
    _, *keywords = inspect.signature(gpuseg.segment).parameters
    assert [keyword for keyword in keywords if f"`{keyword}`" not in read(PYTHON)] == []
