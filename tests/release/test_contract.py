"""What a program written against a release relies on. Things may be added, but not changed."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests import pictures
from tests.command import GPUSEG, environment, invoke, save
from tests.release import observe
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")
NEW_DEFAULTS = {"segment --share": "auto"}  # Each has its upgrade step in the changelog.
CONTRACTS = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("*/contract.json"))
}


@pytest.fixture(params=CONTRACTS)
def released(request):
    return CONTRACTS[request.param]


def test_flags(released):
    now = observe.flags()
    for name, flag in released["flags"].items():
        assert set(flag["choices"]) <= set(now[name]["choices"]), name
        default = NEW_DEFAULTS.get(name, flag["default"])
        assert {**now[name], "choices": flag["choices"]} == {**flag, "default": default}, name


def test_signatures(released):
    now = observe.signatures()
    assert {name: now.get(name) for name in released["signatures"]} == released["signatures"]
    added = [default for name, (_, default) in now.items() if name not in released["signatures"]]
    assert not [default for default in added if "empty" in default]


@pytest.mark.parametrize("part", ["attributes", "record_fields"])
def test_no_name_is_lost(released, part):
    now = getattr(observe, part)()
    for owner, names in released[part].items():
        assert set(names) <= set(now[owner]), owner


@pytest.mark.parametrize("part", ["constructors", "csv_columns"])
def test_new_places_come_last(released, part):
    now = getattr(observe, part)()
    for owner, names in released[part].items():
        assert now[owner][: len(names)] == names, owner


def test_new_columns_of_a_table_come_last():
    now = observe.table_columns()
    for arguments, names in CONTRACTS["2b1a380"]["table_columns"].items():
        assert now[arguments][: len(names)] == names, arguments


@pytest.mark.parametrize("options", observe.PLAIN_OPTIONS)
def test_masks_from_plain_options(device, options):
    now = observe.masks(options, device)
    for release, contract in CONTRACTS.items():
        assert now == contract["masks"][options], release


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("segment x.png --device cpu", 0),
        ("segment x.png bad.png --device cpu", 1),
        ("segment x.png --window 2", 2),
        ("segment x.png --no-such-flag", 2),
        ("segment x.png --device cuda:99", 3),
        ("score x.png x.png", 0),
        ("score x.png bad.png", 1),
        ("optimize no-such-function", 2),
        ("doctor --device cuda:99", 3),
    ],
)
def test_exit_codes(command, code):
    save("x.png", pictures.TWO)
    Path("bad.png").touch()
    invoke(*command.split(), code=code)


@pytest.mark.parametrize("code", [pytest.param(130, marks=needs_posix("signals")), 141])
def test_exit_codes_of_a_run_that_is_cut_short(code):
    frame = save("x.png", pictures.TWO).read_bytes()
    command, pipe = [*GPUSEG, "segment", "-", "--device=cpu", "-q"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, env=environment()) as run:
        run.stdin.write(frame)
        assert run.stdout.read(1)
        if code == 130:
            run.send_signal(signal.SIGINT)
        else:
            run.stdout.close()
            run.stdin.write(frame)
        assert run.wait(60) == code
