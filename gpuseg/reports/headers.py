"""Knows gpuseg's reports and tables by their headers."""

import csv
import json
import os
import re

PORES = "table of pore sizes"
_LONGEST_HEADER = 1 << 22
_PAGE_START = re.compile(rb'<!doctype html>\n<html [^\n]*<meta name="generator" content="gpuseg ')
_SIZE = "area|equivalent_diameter|perimeter|axis_major_length|axis_minor_length|eccentricity"
# For each kind, the names that come first, and a pattern for all others. One more column of the
# user's makes the file the user's.
_HEADERS = {
    "report": (
        "input page output status message width height dtype channel",
        r"range(_low|_high)?|device|search|criterion|window|seed|preset|preparation|thresholds"
        r"|(grey|mean|fraction)_\d+|score|separability|evaluations|gap|fractions|left_out"
        r"|(timings|decode|upload|prepare|histogram|search|label|download|encode|total)_ms"
        r"|object|flatten|sharpen|denoise|clip|local_contrast|gamma|min_size|min_edge|object_size"
        r"|flatten_radius|blur_radius|min_size_pixels|fill_holes|split|exclude_edges"
        r"|dropped|objects|slices|series|channel_name|scale|digest",
    ),
    "table": (
        "input page channel object",
        rf"({_SIZE})(_calibrated)?|(centroid|bbox_min|bbox_max)_[zyx]|touches_edge|unit"
        r"|(intensity_(mean|sum|min|max|std)|channel_name)(_\d+)?|series|series_name|frame|slice"
        r"|(volume|feret_diameter_max)(_calibrated)?|volume_unit|solidity|orientation|circularity"
        r"|parent|ring_area|ring_mean(_\d+)?|digest",
    ),
    PORES: ("input diameter share unit", "page|channel|digest"),
    "report of scores": (
        "predicted truth page status message",
        "f_measure|precision|recall|iou|psnr|drd|drd_8x8|f1_50|dsb_score|(predicted|true)_objects"
        "|ssim",
    ),
    "report of compared runs": (
        "input classes criterion search seed thresholds score optimum gap evaluations",
        "psnr|ssim|ms|status|message|history",
    ),
    "report of runs": (
        "problem run search population seed device best violation evaluations",
        r"x(_\d+)?",
    ),
}


def header_kind(path: str) -> str:
    """Return the kind of report or table that a regular file is, or "" if it is none of gpuseg's.

    A JSON array with no rows is "any".
    """
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        first, second = file.readline(_LONGEST_HEADER), file.readline(_LONGEST_HEADER)
    if _PAGE_START.match(first + second):
        return "report"
    if (first, second) == (b"[\n", b"]\n"):
        return "any"
    names = header_names(second.rstrip(b",\r\n") if first.strip() == b"[" else first)
    for kind, (leading, other) in _HEADERS.items():
        count = leading.count(" ") + 1
        if names[:count] == leading.split() and all(re.fullmatch(other, n) for n in names[count:]):
            return kind
    return ""


def header_names(line: bytes) -> list[str]:
    """Return the cells of a line of CSV, or the fields of a line of JSON."""
    text = line.decode("utf-8-sig", "replace")
    try:
        return list(json.loads(text) if text.startswith("{") else next(csv.reader([text])))
    except (ValueError, csv.Error, RecursionError):
        return []
