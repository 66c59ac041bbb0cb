"""Observes what programs can rely on. Run in a release's tree, it writes that release's record:

python -m tests.release.observe tests/release/COMMIT
"""

import contextlib
import csv
import dataclasses
import hashlib
import inspect
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

import gpuseg
from gpuseg.cli.commands import cli
from tests import pictures
from tests.command import invoke, save, segment
from tests.data import ROOT, SAMPLES

PLAIN_OPTIONS = [
    "",
    "--window 1",
    "--window 7 --criterion trace --invert",
    "--criterion mean --search exact",
    "--classes 3 --render labels",
    "--classes 4 --search cga --seed 5 --no-polish --render mean",
    "--threshold 90,110 --ignore 0 --object dark",
    "--range 20,200 --channel 0",
    "--share all --particles 16 --steps 3 --topology ring",
    "--min-size 25",
    "--flatten 20 --object dark --clip 2,98 --min-edge 60 --min-size auto",
    "--flatten auto --local-contrast --clip auto --sharpen 1.5 --denoise --gamma 0.8",
]
CSV_COMMANDS = [
    "segment x.png",
    "segment x.png --classes 3",
    "segment x.png --preset document",
    "segment x.png --min-size 5",
    "score mask.png mask.png",
    "optimize sphere --dim 2 --evaluations 200",
]
# Each input of `write_inputs`, the options that it is segmented with, and the mask's suffix.
STORED = {
    "bits": ("", "png"),
    "palette": ("--classes 3 --render color", "png"),
    "deflate": ("--format tif", "tif"),
    "fax": ("--compression group4", "tif"),
    "bitmap": ("--format pbm", "pbm"),
    "greymap": ("--format pgm", "pgm"),
    "array": ("--format npy", "npy"),
    "labels": ("--render objects --format tif", "tif"),
    "page": ("--format pdf", "pdf"),
    "chunks": ("--format zarr", "ome.zarr"),
    "imagej": ("", "tif"),
    "ome": ("", "tif"),
}
# Every other kind of file, and the command that writes it when its name is added.
WRITTEN = {
    "bits_seg_overlay.png": "segment bits.png --overlay",
    "ome_seg_overlay.tif": "segment ome.tif --overlay",
    "book.pdf": "segment bits.png fax.png -o {}",
    **{f"plot.{end}": "segment bits.png --plot {}" for end in ("png", "pdf", "svg")},
    **{
        f"{name}.{end}": command
        for end in ("csv", "json", "jsonl")
        for name, command in [
            ("report", "segment bits.png ome.tif --report {}"),
            ("table", "segment bits.png ome.tif --measure {}"),
            ("scores", "score bits_seg.png fax_seg.tif --report {}"),
            ("runs", "optimize sphere --dim 2 --evaluations 200 --report {}"),
        ]
    },
    "report.html": "segment bits.png ome.tif --report {}",
}
TABLE_COMMANDS = [
    "x.png",
    "x.png --pixel-size 2um",
    "stack.tif --channel 0",
    "stack.tif --channel 0 --volume --pixel-size 1,1,2um",
]


def flags():
    def describe(option):
        is_unset = type(option.default).__name__ == "Sentinel"
        return {
            "takes_value": not option.is_flag,
            "default": None if is_unset else option.default or None,
            "choices": list(getattr(option.type, "choices", [])),
        }

    return {
        f"{command.name} {name}": describe(option)
        for command in (cli, *(cli.get_command(None, name) for name in cli.list_commands(None)))
        for option in command.params
        if isinstance(option, click.Option)
        for name in (*option.opts, *option.secondary_opts)
    }


def signatures():
    return {
        f"{function.__name__}({name})": [
            None if each.kind is each.KEYWORD_ONLY else place,
            repr(each.default),
        ]
        for function in (gpuseg.segment, gpuseg.optimize)
        for place, (name, each) in enumerate(inspect.signature(function).parameters.items())
    }


def attributes():
    result = gpuseg.segment(pictures.blobs((40, 40)), device="cpu", flatten=5)
    optimum = gpuseg.optimize("sphere", dim=2, evaluations=200, device="cpu")
    errors = [getattr(gpuseg, name) for name in gpuseg.__all__ if name.endswith("Error")]
    return {
        "gpuseg": gpuseg.__all__,
        **{
            type(each).__name__: [name for name in dir(each) if not name.startswith("_")]
            for each in (result, result.thresholds[0], optimum, optimum.runs[0])
        },
        "Result.timings": list(result.timings),
        "Result.preparation": list(result.preparation),
        **{error.__name__: [base.__name__ for base in error.__mro__] for error in errors},
    }


def documented(names_by_owner):
    """Only the names that the manual shows are promised."""
    pages = ROOT / "README.md", *(ROOT / "docs").glob("*.md")
    words = set(re.findall(r"\w+", " ".join(page.read_text("utf-8") for page in pages)))
    return {
        owner: [name for name in names if name in words] for owner, names in names_by_owner.items()
    }


def constructors():
    """The order of positional arguments."""
    return {
        kind.__name__: [field.name for field in dataclasses.fields(kind) if not field.kw_only]
        for kind in (gpuseg.Result, gpuseg.Optimum)
    } | {"Threshold": list(gpuseg.Threshold._fields)}


def _report(command, name):
    save("x.png", pictures.blobs((40, 40))), save("mask.png", pictures.TWO)
    Path(name).unlink(missing_ok=True)
    run(f"{command} --report {name}")
    return Path(name).read_text()


def run(command, code=0):
    device = [] if command.startswith("score") else ["--device=cpu"]
    return invoke(*command.split(), *device, code=code)


def record_fields():
    def paths(record, prefix=""):
        for name, value in record.items():
            first = value[0] if isinstance(value, list) and value else value
            yield prefix + name
            if isinstance(first, dict):
                yield from paths(first, f"{prefix}{name}.")

    return {each: list(paths(json.loads(_report(each, "r.json"))[0])) for each in CSV_COMMANDS}


def csv_columns():
    return {each: next(csv.reader(_report(each, "r.csv").splitlines())) for each in CSV_COMMANDS}


def table_columns():
    def columns(arguments):
        run(f"segment {arguments} --measure t.csv")
        return next(csv.reader(Path("t.csv").read_text().splitlines()))

    save("x.png", pictures.blobs((40, 40)))
    save("stack.tif", pictures.blobs((3, 2, 40, 40)), metadata={"axes": "ZCYX"}, imagej=True)
    return {each: columns(each) for each in TABLE_COMMANDS}


def masks(options, device="cpu"):
    """By output name: the pixels' digest, the thresholds and the class shares."""
    shutil.rmtree("masks", ignore_errors=True)
    inputs = SAMPLES, SAMPLES / "hard"
    records = segment(*inputs, "-o", "masks", "--format=npy", *options.split(), device=device)
    return {
        record["output"]: [
            hashlib.sha256(np.load(record["output"])).hexdigest()[:16],
            [value for pair in record["thresholds"] for value in pair.values()],
            record["fractions"],
        ]
        for record in records
    }


def write_inputs():
    """The inputs of the stored masks, by name."""
    picture, stack = pictures.blobs((24, 37)), pictures.blobs((2, 24, 37))
    paths = {name: save(f"{name}.png", picture) for name in list(STORED)[:-2]}
    for kind in "imagej", "ome":
        paths[kind] = save(f"{kind}.tif", stack, metadata={"axes": "ZYX"}, **{kind: True})
    return paths


def main(target):
    target = Path(target).absolute()
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        parts = flags, signatures, constructors, record_fields, csv_columns, table_columns
        record = {part.__name__: part() for part in parts}
        record["attributes"] = documented(attributes())
        record["masks"] = {options: masks(options) for options in PLAIN_OPTIONS}
        for name, path in write_inputs().items():
            segment(path, *STORED[name][0].split())
        for name, command in WRITTEN.items():
            run(command.format(name))
        for name in *(f"{name}_seg.{suffix}" for name, (_, suffix) in STORED.items()), *WRITTEN:
            (shutil.copytree if Path(name).is_dir() else shutil.copy)(name, target / name)
    sections = (
        f"{json.dumps(name)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for name, part in record.items()
    )
    (target / "contract.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
