"""docs/examples.md shows what its commands really print, and its pictures can be drawn again."""

import re
import shutil

import pytest

from tests.data import ROOT

pytest.importorskip("pypdfium2")
pytest.importorskip("matplotlib")
pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the examples need bash")

from docs.example_pictures import draw, examples, run  # noqa: E402

EXAMPLES = examples()
CLOSING_LINES = re.compile(r"^device: .*\n.*\n.*\n.* bottleneck: \w+\n", re.MULTILINE)
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-\d+)?")


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    return folder / "try", run([command for command, _ in EXAMPLES], folder)


def words_and_numbers(output):
    text = CLOSING_LINES.sub("", output)
    return NUMBER.sub("N", text).split(), [float(number) for number in NUMBER.findall(text)]


@pytest.mark.parametrize("index", range(len(EXAMPLES)))
def test_a_command_prints_what_is_shown(session, index):
    (command, shown), printed = EXAMPLES[index], session[1][index]
    # The scan's pixels depend on the versions of Pillow's font and JPEG libraries.
    tolerance = 0.05 if "scan.pdf" in command else 1e-9
    words, numbers = words_and_numbers(shown)
    assert words_and_numbers(printed) == (words, pytest.approx(numbers, rel=tolerance)), printed


def test_the_script_draws_the_pictures_that_are_shown(session, tmp_path):
    draw(session[0], tmp_path)
    shown = re.findall(r"\]\(pictures/(.*?)\)", (ROOT / "docs/examples.md").read_text("utf-8"))
    assert {path.name for path in tmp_path.iterdir()} == set(shown)
