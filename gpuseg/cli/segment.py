"""`gpuseg segment`."""

import dataclasses
import sys
import time
from typing import Any

import click

from gpuseg.batch import guards, inputs, naming, ownership
from gpuseg.batch.runners.choice import head_start
from gpuseg.batch.settings import RENDERINGS, SHARES, STDIO, Settings, Task
from gpuseg.cli.common import (
    PATH,
    SectionedCommand,
    completing,
    device_option,
    is_given,
    section,
    set_verbosity,
    short_help,
)
from gpuseg.cli.keywords import flags_of
from gpuseg.errors import UsageError
from gpuseg.images.formats import OUTPUT_FORMATS, TIFF_COMPRESSIONS, output_format
from gpuseg.method.checks import parse_device
from gpuseg.method.options import Options
from gpuseg.reports.files import SEGMENT_FORMATS, plot_format, report_format
from gpuseg.reports.headers import PORES
from gpuseg.system.portable import is_terminal
from gpuseg.system.special import is_null_device, is_special, same_path

_EXAMPLES = """\b
Presets:
  document   any scanned page, as black ink on white
  print      the same as document
  cells      bright cells on a dark ground
  nuclei     bright, dark or H&E nuclei, with those that touch split
  particles  the same for roundish objects of mixed sizes
  tissue     the stained tissue on a slide

\b
Examples:
  gpuseg segment scan.png                        writes scan_seg.png
  gpuseg segment scans -r -o masks --preset document --report run.html
  gpuseg segment book.pdf --preset document -o small.pdf
  gpuseg segment plate --preset nuclei --channel 0 --measure nuclei.csv
  gpuseg segment plate --channel 0 --objects masks --measure cells.csv
  gpuseg segment slices --volume --object dark --pore-sizes pores.csv
  gpuseg segment slide.svs --preset tissue -o tissue.geojson
  gpuseg segment photo.png --classes 5 --search ga --no-polish --verify
  cat scan.png | gpuseg segment - > mask.png
"""

common = section("Common options")
pixels = section("Which pixels count")
prepare = section("Preparation and clean-up (each overrides the preset)")
objects = section("Objects and volumes")
method = section("Threshold")
output = section("Output")
pictures = section("Pictures")
batch = section("Many files")


def _shard(context: Any, parameter: Any, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    try:
        index, count = map(int, value.split("/"))
    except ValueError:
        index = count = 0
    if count < 1 or not 0 <= index <= count:
        raise click.BadParameter(f"{value!r} is not I/N with I from 0 to N - 1, or from 1 to N")
    return index, count


def _channels(context: Any, parameter: Any, value: str | None) -> tuple[str, ...]:
    words = () if value is None else tuple(word.strip() for word in value.split(","))
    if value is not None and (len(set(words)) < max(len(words), 2) or "" in words):
        raise click.BadParameter(f"{value!r} is not two or more different words, as in w1,w2")
    return words


# fmt: off
@click.command(cls=SectionedCommand, epilog=_EXAMPLES)
@click.argument("inputs", nargs=-1, type=PATH, metavar="INPUT...")
@common("-o", "--output", type=PATH, metavar="OUT",
        help="A file, a folder, or - for standard output. Default: beside the input.")
@common("-r", "--recursive", is_flag=True, help="Include subfolders.")
@flags_of("common", common)
@common("--report", type=PATH, metavar="FILE",
        help="Each image's results: .json, .jsonl, .csv, .html, or - for standard output.")
@device_option(common)
@common("-q", "--quiet", is_flag=True, help="Print errors only.")
@common("-v", "--verbose", is_flag=True, help="Print every result, and tracebacks.")
@short_help(common, "output", "recursive", "preset", "classes", "object", "channel", "volume",
            "measure", "overlay", "report")
@flags_of("pixels", pixels)
@pixels("--axes", type=str.upper, metavar="ZYX",
        help="Name the file's axes in order: T, Z, C (channel), Y, X, S (colour).")
@pixels("--series", type=click.IntRange(min=0), metavar="N",
        help="Only this scene or position, from 0. Default: all.")
@pixels("--level", type=click.IntRange(min=0), default=0, metavar="N",
        help="A slide's pyramid level, where 0 is full size.")
@pixels("--roi", type=click.Path(), metavar="MASK",
        help="Leave out pixels where MASK is black. A folder has one for each input.")
@pixels("--channels", callback=_channels, metavar="A,B,...",
        help="Take files whose names differ only by these words as the channels of one image.")
@pixels("--share", type=click.Choice(SHARES), default="auto",
        metavar="|".join(SHARES),
        help="Use one threshold for each z-stack or DICOM series (auto), for each page, for each "
        "file, or for all inputs.")
@flags_of("prepare", prepare)
@objects("--measure", type=PATH, metavar="FILE",
         help="Write each object's size, shape and brightness (with --channel, in every "
         "channel): .csv, .jsonl, .json, or - for standard output.")
@objects("--objects", type=click.Path(), metavar="LABELS",
         help="Take the objects from this label image or folder, and find no threshold.")
@objects("--within", type=click.Path(), metavar="LABELS",
         help="Also give each object's parent in this label image or folder.")
@objects("--pore-sizes", type=PATH, metavar="FILE",
         help="Write the share of the objects' pixels that has each local thickness.")
@flags_of("objects", objects)
@flags_of("method", method)
@output("--format", metavar="NAME",
        shell_complete=completing(*OUTPUT_FORMATS),
        help=f"{', '.join(OUTPUT_FORMATS)}. Default: the suffix of OUT, else png, or tif for "
        "several pages.")
@output("--render", type=click.Choice(RENDERINGS), default="grey",
        metavar="NAME",
        help="What to draw: grey, color, mean (of each class), labels (class numbers) or objects "
        "(object numbers).")
@output("--bits", type=click.Choice([1, 8]), metavar="1|8",
        help="Bits per pixel of a two-class mask. Default: 1.")
@output("--compression", type=click.Choice(TIFF_COMPRESSIONS), metavar="NAME",
        help=f"For TIFF: {', '.join(TIFF_COMPRESSIONS)}. ImageJ needs none for a 1-bit mask.")
@output("--keep-pictures/--no-keep-pictures", default=True,
        help="In a PDF of pages, leave plates and photographs as they are. Default: on.")
@flags_of("output", output)
@output("--force", is_flag=True, help="Replace files that gpuseg did not write.")
@pictures("--overlay", is_flag=True,
          help="Draw each outline on its input, as MASK_overlay.png.")
@pictures("--plot", type=PATH, metavar="FILE",
          help="Chart one input's histogram, scores and search: .png, .jpg, .pdf or .svg.")
@batch("--files-from", type=PATH, metavar="LIST",
       help="Read input paths, one to a line, from a file or -.")
@batch("-0", "--null", is_flag=True, help="The paths in LIST end in NUL bytes.")
@batch("--skip-existing", is_flag=True, help="Skip inputs whose mask is up to date.")
@batch("--jobs", type=click.IntRange(1, 1024), metavar="N",
       help="How many workers, up to 1024. Default: one per core.")
@batch("--max-pixels", type=click.IntRange(min=1), default=Settings.max_pixels, metavar="N",
       show_default="2^33", help="Refuse larger pages.")
@batch("--shard", callback=_shard, metavar="I/N",
       help="Divide the files into N parts, and do only part I.")
@batch("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
def segment(**given: Any) -> None:
    """Write a mask for each image.

    INPUT is a file, a folder, or - for standard input. Most jobs need only --preset and -o:
    see the presets and examples at the end.
    """
    started = time.perf_counter()
    verbosity = set_verbosity(given["quiet"], given["verbose"])
    settings = _settings(given)
    parse_device(settings.device)
    found = _found(given)
    is_here = not (given["scheduler"] or given["shard"])
    workers = head_start([each.path for each in found], settings) if is_here else None
    tasks = _tasks(found, given, settings)
    _check_masks(given, settings, tasks)
    _check_side_outputs(given, settings, tasks)
    if (size := settings.options.pixel_size) and verbosity >= 0:
        click.echo(f"pixel size: {size.text}", err=True)

    from gpuseg.batch.run import run_tasks

    failures = run_tasks(
        tasks,
        settings,
        report=given["report"],
        table=given["measure"],
        pores=given["pore_sizes"],
        part=given["shard"],
        scheduler=given["scheduler"],
        verbosity=verbosity,
        started=started,
        workers=workers,
    )
    sys.exit(1 if failures else 0)
# fmt: on


def _fill(kind: Any, given: dict[str, Any]) -> Any:
    return kind(**{f.name: given[f.name] for f in dataclasses.fields(kind) if f.name in given})


def _settings(given: dict[str, Any]) -> Settings:
    format = given["format"] and output_format(given["format"])
    if given["format"] is not None and not format:
        raise UsageError(f"--format must be one of {', '.join(OUTPUT_FORMATS)}")
    if given["compression"] and not format and not naming.named_format(given["output"], None):
        format = "tif"
    format = naming.named_format(given["output"], format)
    pairs = given["threshold"]
    if pairs and not is_given("classes"):
        given = {**given, "classes": len(pairs) + 1}
    implied = {
        "threshold": pairs or None,
        "trace": bool(given["plot"]),
        "measure": bool(given["measure"]),
        "pore_sizes": bool(given["pore_sizes"]),
        "has_objects": given["objects"] is not None,
        "has_parents": given["within"] is not None,
        "draws_objects": given["render"] == "objects",
    }
    if given["objects"] and given["channels"] and given["channel"] is None:
        implied["channel"] = 0  # Or each object would be counted again in every channel.
    options = _fill(Options, given | implied)
    is_book = format == "pdf" and options.rules.reads_ink and options.may_enlarge
    if is_book and given["scale"] is None:
        options = dataclasses.replace(options, scale="auto")
    # A mask alone would not tell such objects apart, or give them their numbers.
    is_numbered = options.split or options.has_objects or options.may_take_labels or options.volume
    if format == "geojson" and is_numbered:
        options = dataclasses.replace(options, draws_objects=True)
    formats = {
        "format": format,
        "measures_as_csv": _is_csv(given["measure"], "--measure"),
        "pores_as_csv": _is_csv(given["pore_sizes"], "--pore-sizes"),
    }
    return _fill(Settings, given | formats | {"options": options})


def _is_csv(table: str | None, option: str) -> bool:
    return report_format(table, option=option) == "csv" if table else False


def _found(given: dict[str, Any]) -> list[inputs.Input]:
    arguments, listing = given["inputs"], given["files_from"]
    if not arguments and listing is None:
        raise click.UsageError("give an INPUT: a file, a folder, or - for standard input")
    named = "output", "report", "measure", "pore_sizes", "plot", "objects", "within"
    if "" in (*map(given.get, named), *arguments):
        raise UsageError("a path is empty")
    if STDIO in arguments:
        if len(arguments) > 1 or listing is not None:
            raise UsageError("standard input cannot be combined with other inputs")
        if is_terminal(sys.stdin):
            raise UsageError("standard input is a terminal: pipe an image in, or name a file")
    listed = [] if listing is None else inputs.read_list(listing, given["null"])
    return list(inputs.find_inputs(arguments, listed, given["recursive"], given["output"]))


def _tasks(found: list[inputs.Input], given: dict[str, Any], settings: Settings) -> list[Task]:
    arguments, found = given["inputs"], ownership.without_earlier_outputs(found)
    if arguments and not found:
        hint = "" if given["recursive"] else "; -r looks in subfolders"
        raise UsageError(f"no images were found in {', '.join(arguments)}{hint}")
    if settings.channels:
        from gpuseg.batch.grids import as_channels

        found = as_channels(found, settings.channels)
    if settings.options.volume:
        from gpuseg.batch.slices import as_volumes

        found = list(as_volumes(found, settings))
    if settings.roi or settings.objects or settings.within:
        from gpuseg.batch.pairing import with_companions

        found = list(with_companions(found, settings, given["recursive"]))
    return naming.plan(found, given["output"], settings)


def _count_inputs(tasks: list[Task]) -> int:
    return sum(not task.passed_over for task in tasks)


def _check_masks(given: dict[str, Any], settings: Settings, tasks: list[Task]) -> None:
    """Refuse what cannot work with the place that the masks go to."""
    target = tasks[0].target if tasks else None
    if target == STDIO and given["report"] == STDIO:
        raise UsageError("the mask and the report cannot both go to standard output")
    if target == STDIO and is_terminal(sys.stdout):
        raise UsageError("standard output is a terminal: redirect it, or name a file with -o")
    pipe = target if target and not tasks[0].chosen and is_special(target) else None
    if pipe and settings.format == "tif" and _count_inputs(tasks) > 1 and not is_null_device(pipe):
        raise UsageError("several TIFF files cannot follow each other in a pipe: use png or pgm")
    for name in "shard", "scheduler", "overlay":
        if given[name] and naming.joins(tasks, settings):
            raise UsageError(
                f"--{name} works file by file, but all inputs join in {target}: "
                "give -o a folder, and --format pdf"
            )
    if target and naming.joins(tasks, settings):
        guards.check_output(target, "mask", (), settings.force)
    if given["scheduler"] and (pipe or STDIO in given["inputs"]):
        raise UsageError("--scheduler needs files that the workers can reach, not pipes")


def _check_side_outputs(given: dict[str, Any], settings: Settings, tasks: list[Task]) -> None:
    """Refuse a report, a table or a plot that cannot be written, before any work is done."""
    target, report = tasks[0].target if tasks else None, given["report"]
    if report is not None:
        report_format(report, SEGMENT_FORMATS)
        guards.check_side_output(report, "report", tasks, settings)
    taken = {"mask": target, "report": report}
    for kind, table in ("table", given["measure"]), (PORES, given["pore_sizes"]):
        if not table:
            continue
        for what, other in taken.items():
            if other and same_path(other, table) and not is_null_device(table):
                where = "standard output" if table == STDIO else table
                raise UsageError(f"the {what} and the {kind} cannot both go to {where}")
        guards.check_side_output(table, kind, tasks, settings)
        taken[kind] = table
    if settings.plot:
        plot_format(settings.plot)
        if (count := _count_inputs(tasks)) != 1:
            raise UsageError(f"--plot takes one input, not {count}; --report run.html shows many")
        guards.check_side_output(settings.plot, "plot", tasks, settings)
