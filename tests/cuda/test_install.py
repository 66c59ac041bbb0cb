"""What is advised for each card and driver, and what NVRTC makes of users' files."""

from pathlib import Path

import pytest

from gpuseg import diagnosis
from gpuseg.cuda import compiler, compilers, driver, remedies
from gpuseg.cuda.compilers import Compiler
from gpuseg.errors import UsageError

TOOLKIT = Compiler(Path("nvcc"), 13000, (75, 90))


@pytest.fixture
def advice(monkeypatch):
    def on(capability, version, *installed):
        monkeypatch.delenv("GPUSEG_COMPILER", raising=False)
        monkeypatch.setattr(driver, "version", lambda: version)
        monkeypatch.setattr(driver, "card_count", lambda: 1)
        monkeypatch.setattr(driver, "card_name", lambda index: "a card")
        monkeypatch.setattr(driver, "capability", lambda index: capability)
        monkeypatch.setattr(compilers, "installed", lambda: installed)
        return {each.subject: each for each in diagnosis._gpu_path(0)}

    return on


@pytest.mark.parametrize(
    ("capability", "version", "cause", "wheel"),
    [
        (90, 12040, "too new", "nvidia-cuda-nvrtc-cu12>=12,<12.5"),
        (80, 11070, "too new", "nvidia-cuda-nvrtc-cu11>=11,<11.8"),
        (
            70,
            13000,
            "cannot compile for compute capability 7.0",
            "nvidia-cuda-nvrtc-cu12>=12,<12.10",
        ),
        (120, 13010, "cannot compile", "nvidia-cuda-nvrtc>=13,<13.2"),
        (120, 14000, "cannot compile", "nvidia-cuda-nvrtc>=13,<13.100"),
    ],
)
def test_the_advised_compiler_suits_card_and_driver(advice, capability, version, cause, wheel):
    found = advice(capability, version, TOOLKIT)["compiler"]
    assert found.state == "missing" and cause in found.detail
    assert found.remedy.endswith(f'pip install "{wheel}"')


def test_the_first_compiler_that_suits_is_named(advice):
    older = Compiler(Path("libnvrtc.so.12"), 12040, (70, 90))
    assert advice(90, 12040, TOOLKIT, older)["compiler"].detail.startswith("NVRTC 12.4")


@pytest.mark.parametrize(
    ("capability", "version", "remedy"), [(61, 12040, "Volta"), (75, 11040, "install a driver")]
)
def test_nothing_is_to_be_installed_where_it_would_not_help(advice, capability, version, remedy):
    found = advice(capability, version)
    assert list(found) == ["driver", "card"] and remedy in found["card"].remedy


def test_pycuda_gets_headers_no_newer_than_the_driver():
    assert remedies.header_wheels(12020)[0] == "nvidia-cuda-runtime-cu12>=12,<12.3"


def build(text):
    nvrtc = [each for each in compilers.installed() if "NVRTC" in str(each)]
    if not nvrtc:
        pytest.skip("needs NVRTC")
    unit = compiler.Unit("objects/holes", given_source=f'\n#line 1 "mine.cu"\n{text}')
    return compiler.compile_unit(nvrtc[0], unit, 90)[0]


def test_nvrtc_takes_the_usual_headers():
    assert build("""
        #include <cfloat>
        #include <cmath>
        #include <stdint.h>
        extern "C" __global__ void mine(double *x) {
            *x = *x < DBL_MAX ? std::pow(M_PI, *x) + int32_t(*x) : INFINITY;
        }
    """).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\nint a = oops;", "mine.cu:2: .*oops"), ("#include <map>", "mine.cu:1: .*map")],
)
def test_nvrtc_points_at_the_users_line(text, cause):
    with pytest.raises(UsageError, match=cause):
        build(text)
