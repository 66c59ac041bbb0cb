"""gpuseg builds with a compiler or without one, and once installed it is whole and runs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__ as features

from tests.command import GPUSEG, invoke, tree
from tests.data import ROOT, SAMPLES
from tests.systems import needs_posix

pytestmark = needs_posix("scripts")

BUILT = ".pyc", ".so", ".pyd"
BACKEND = "from setuptools.build_meta import *"
IN_PLACE = sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"
WHERE = "from gpuseg.cuda import compiler; print(compiler.source_folder())"
INSTRUCTIONS = "AVX-512" if features["AVX512_SKX"] else "AVX2" if features["AVX2"] else "baseline"
ONLY_FOR_ANY_PROCESSOR = "#if __SSE3__ || __ARM_FEATURE_ATOMICS\n#error too new\n#endif\n"


def sources(folder):
    return [name for name in tree(folder) if not name.endswith(BUILT)]


def run(*command, fails=False, **variables):
    environment = os.environ | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return (done.stderr if fails else done.stdout).strip()


@pytest.fixture
def project(folder, monkeypatch):
    """Work in a copy of the sources, with no choice of compiler."""
    built = shutil.ignore_patterns("__pycache__", *(f"*{suffix}" for suffix in BUILT))
    for name in "gpuseg", "kernels", "loops":
        shutil.copytree(ROOT / name, name, ignore=built)
    for name in "setup.cfg", "setup.py", "MANIFEST.in", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, name)
    for name in "CXX", "CXXFLAGS", "LDFLAGS", "GPUSEG_PLATFORM":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def small_project(project):
    """Leave one loop, one stage and an empty list of optimisers, which compile in no time."""
    for path in *Path("loops").rglob("*.cpp"), *Path("kernels").rglob("*.cu"):
        path.unlink()
    Path("loops/loop.cpp").write_text("int loop;\n")
    Path("kernels/stage.cu").write_text('#include "step.cuh"\nSTAGE(stage);\n')
    Path("kernels/step.cuh").write_text("#define STAGE(name) int name\n")
    Path("kernels/card.cu").write_text("#error only for the card\n")
    Path("gpuseg/optimisation/registry.py").write_text("")
    Path("kernels/optimisers/trials.cuh").write_text(
        "template <class> struct AnyOptimiser {\n"
        "    template <class...> static AnyOptimiser *list() { return nullptr; }\n"
        "};\n"
    )


@pytest.mark.parametrize(
    ("programs", "variables", "needs_zig"),
    [
        (["g++"], {}, False),
        ([], {}, True),
        (["gcc"], {}, True),
        (["c++"], {"CXX": "c++ -pipe"}, False),
        (["g++", "false"], {"CXX": "false"}, True),
        (["g++"], {"CXX": "zig"}, True),
        (["g++"], {"GPUSEG_PLATFORM": "win_amd64"}, True),
    ],
)
def test_zig_is_fetched_only_where_it_is_needed(project, folder, programs, variables, needs_zig):
    (path := folder / "bin").mkdir()
    for name in *programs, "as", "ld":
        (path / name).symlink_to(shutil.which(name, path=os.defpath))
    ask = f"{BACKEND}; print(get_requires_for_build_wheel(), get_requires_for_build_editable())"
    answer = run(sys.executable, "-c", ask, PATH=str(path), **variables).splitlines()[-1]
    (tested,) = (line for line in Path("setup.cfg").read_text().split() if "ziglang" in line)
    assert answer == (f"{[tested]} {[tested]}" if needs_zig else "[] []")


def test_without_a_compiler_an_sdist_installs_and_gives_the_same_results(project, folder):
    Path("loops/check.cpp").write_text(ONLY_FOR_ANY_PROCESSOR * (sys.platform == "linux"))
    run(sys.executable, "-c", f"{BACKEND}; build_sdist('dist')")
    (sdist,), site = folder.glob("dist/*"), folder / "site"
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, sdist, PATH="")
    kernels = [f"kernels/{name}" for name in sources(ROOT / "kernels")]
    assert sources(site / "gpuseg") == sorted(sources(ROOT / "gpuseg") + kernels)

    os.chdir("dist")  # Away from the sources.
    installed = {"PYTHONPATH": str(site), "PATH": ""}
    assert run(sys.executable, "-c", WHERE, **installed) == str(site / "gpuseg" / "kernels")
    doctor = "doctor", "--device=cpu"
    for report in run(*GPUSEG, *doctor, **installed), invoke(*doctor).stdout:
        assert f"using {INSTRUCTIONS} instructions" in report

    for name in "document", "nuclei":
        segment = "segment", SAMPLES / "coins_noisy.png", "--device=cpu", "--preset", name
        ours = "-o", f"{name}.png", "--measure", f"{name}.csv"
        zigs = "-o", f"zig-{name}.png", "--measure", f"zig-{name}.csv"
        invoke(*segment, *ours)
        run(site / "bin" / "gpuseg", *segment, *zigs, **installed)
        for made in f"{name}.png", f"{name}.csv":
            assert Path(made).read_bytes() == Path(f"zig-{made}").read_bytes()


def test_only_what_has_changed_is_compiled_again(small_project):
    def build(**variables):
        run(*IN_PLACE, **variables)
        return {(path.name, path.stat().st_mtime_ns) for path in Path("build").rglob("*.o")}

    first = build()
    assert len(first) == 3 and build() == first
    Path("kernels/step.cuh").touch()
    second = build()
    assert [name for name, _ in second - first] == ["kernels_stage.cu.o"]
    assert len(build(CXXFLAGS="-DOTHER") - second) == 3


def test_a_wheel_keeps_nothing_of_an_earlier_build(small_project):
    build = sys.executable, "-c", f"{BACKEND}; build_wheel('dist')"
    run(*build)
    Path("kernels/card.cu").unlink()
    run(*build)
    (wheel,) = Path("dist").glob("gpuseg-*-cp311-abi3-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "gpuseg/kernels/stage.cu" in names and "gpuseg/kernels/card.cu" not in names


def test_a_failed_build_names_its_cause_and_a_remedy(small_project):
    Path("loops/loop.cpp").write_text("#error the cause\n")
    said = run(*IN_PLACE, fails=True)
    assert "the cause" in said and "set CXX" in said.splitlines()[-1] and "Traceback" not in said


def test_a_build_that_cannot_fetch_zig_says_how_to_install_it(small_project):
    Path("sitecustomize.py").write_text("import sys; sys.modules['ziglang'] = None")
    said = run(*IN_PLACE, fails=True, PATH="", PYTHONPATH=".")
    assert 'pip install "ziglang' in said.splitlines()[-1] and "Traceback" not in said
