"""Observes what programs can rely on. Run in a release's tree, it writes that release's record:

python -m tests.release.observe tests/release/db8371f
"""

import contextlib
import csv
import dataclasses
import hashlib
import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

import gpuseg
from gpuseg.cli.commands import cli
from tests import pictures
from tests.command import invoke, save, segment, tree
from tests.data import SAMPLES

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
    "imagej": ("", "tif"),
    "ome": ("", "tif"),
}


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


def constructors():
    """The order of positional arguments."""
    return {
        kind.__name__: [field.name for field in dataclasses.fields(kind) if not field.kw_only]
        for kind in (gpuseg.Result, gpuseg.Optimum)
    } | {"Threshold": list(gpuseg.Threshold._fields)}


def _report(command, name):
    save("x.png", pictures.blobs((40, 40))), save("mask.png", pictures.TWO)
    device = [] if command.startswith("score") else ["--device=cpu"]
    invoke(*command.split(), *device, "--report", name)
    return Path(name).read_text()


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


def masks(options, device="cpu"):
    """By output name: the pixels' digest, the thresholds and the class shares."""
    shutil.rmtree("masks", ignore_errors=True)
    records = segment(SAMPLES, "-o", "masks", "--format=npy", *options.split(), device=device)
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
        parts = flags, signatures, attributes, constructors, record_fields, csv_columns
        record = {part.__name__: part() for part in parts}
        record["masks"] = {options: masks(options) for options in PLAIN_OPTIONS}
        for name, path in write_inputs().items():
            segment(path, *STORED[name][0].split())
        segment("bits.png", "--overlay")
        for name in tree():
            if "_seg" in name and not name.startswith("x_"):
                shutil.copy(name, target)
    sections = (
        f"{json.dumps(name)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for name, part in record.items()
    )
    (target / "contract.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
