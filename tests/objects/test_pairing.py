"""Inputs of several files, and the label images, regions and tables that go with them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpuseg.system.limits import LIMITS
from tests.command import invoke, save, segment, tree, white
from tests.systems import needs_dask

pytestmark = pytest.mark.usefixtures("folder")
LABELS = np.zeros((24, 40), np.uint16)
LABELS[4:10, 4:10], LABELS[4:10, 10:14], LABELS[14:20, 24:34] = 7, 3, 70
FIELD = np.where(LABELS, 200, 10).astype(np.uint8)


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def column(path, name):
    return [row[name] for row in rows(path)]


@pytest.fixture
def plate(folder):
    for number, well in enumerate(["A01", "B02"], 1):
        save(f"plate/{well}_w1.tif", FIELD)
        save(f"plate/{well}_w2.tif", np.full(FIELD.shape, 1000 * number, np.uint16))
        save(f"plate/{well}_w10.tif", FIELD)
        save(f"masks/{well}_cp_masks.png", LABELS * number)


@pytest.mark.usefixtures("plate")
class TestPlate:
    def test_files_become_channels(self, device):
        options = "--channel", "W1", "--ring", 2, "--measure", "t.csv", "--window", 1
        records = segment("plate", "--channels", "w2,w1", *options, device=device)
        assert sorted(records.values("status")) == ["ok", "ok", "skipped", "skipped"]
        assert column("t.csv", "intensity_mean_0") == ["1000.0"] * 2 + ["2000.0"] * 2
        assert set(column("t.csv", "ring_mean_1")) == {"10.0"}
        assert set(column("t.csv", "channel_name")) == {"w1"}
        assert tree("plate_seg") == ["A01_w2.tif", "B02_w2.tif"]

    def test_a_lacking_channel_fails_its_image_alone(self):
        Path("plate/B02_w1.tif").unlink()
        records = segment("plate", "--channels", "w1,w2", "--channel", 0, code=1)
        assert "there is no B02_w1.tif" in records.stderr
        assert tree("plate_seg") == ["A01_w1.tif"]

    def test_no_output_replaces_a_channel_or_labels(self):
        given = "plate/A01_w1.tif", "plate/A01_w2.tif", "--channels", "w1,w2", "--force"
        for output in "plate/A01_w2.tif", "masks/A01_cp_masks.png":
            said = segment(*given, "--objects", "masks", "-o", output, code=2).stderr
            assert "is an input" in said

    def test_labels_are_paired_and_their_changes_seen(self):
        given = "plate", "--channels", "w1,w2", "--channel", 1, "--skip-existing"
        given += "--objects", "masks", "--within", "parents", "--shapes", "--measure", "t.csv"
        for well in "A01", "B02":
            save(f"parents/{well}_w2_seg.tif", np.full_like(LABELS, 5))

        def redone():
            return [own["input"] for own in segment(*given) if own["status"] == "ok"]

        assert len(redone()) == 2
        assert column("t.csv", "object") == ["3", "7", "70", "6", "14", "140"]
        before = Path("t.csv").read_bytes()
        assert redone() == [] and Path("t.csv").read_bytes() == before
        save("masks/B02_cp_masks.png", LABELS)
        assert redone() == ["plate/B02_w1.tif"]
        save("parents/A01_w2_seg.tif", np.full_like(LABELS, 9))
        assert redone() == ["plate/A01_w1.tif"]
        assert column("t.csv", "parent") == ["9"] * 3 + ["5"] * 3

    def test_shards_share_whole_images(self):
        given = "plate", "--channels", "w1,w2", "--objects", "masks"  # Each object counts once.
        for shard in range(3):
            segment(*given, "--shard", f"{shard}/3", "--measure", f"{shard}.csv")
        assert sum(len(rows(f"{shard}.csv")) for shard in range(3)) == 6

    @needs_dask
    def test_a_cluster_gives_the_same_tables(self):
        distributed = pytest.importorskip("distributed")
        given = "plate", "--channels", "w1,w2", "--objects", "masks", "--ring", 2
        segment(*given, "--measure", "t.csv", "--pore-sizes", "p.csv")
        local = {"n_workers": 1, "processes": False, "dashboard_address": None, "protocol": "tcp"}
        with distributed.LocalCluster(host="127.0.0.1", **local) as cluster:
            tables = "--measure", "far_t.csv", "--pore-sizes", "far_p.csv"
            segment(*given, *tables, "--scheduler", cluster.scheduler_address)
        assert rows("far_t.csv") == rows("t.csv") and rows("far_p.csv") == rows("p.csv")

    def test_pictures_show_given_objects(self):
        given = "plate/A01_w2.tif", "--objects", "masks/A01_cp_masks.png", "--overlay"
        said = invoke("segment", *given, "--report", "r.html", "-o", "m.png").stderr
        assert "m.png: 3 objects\n" in said and Path("m_overlay.png").exists()


def test_each_input_has_its_own_region():
    for name, inside in ("a", np.s_[:12]), ("b", np.s_[:17]), ("c", None):
        save(f"in/{name}.png", FIELD)
        if inside:
            (roi := np.zeros(FIELD.shape, bool))[inside] = True
            save(f"regions/{name}_gt.png", roi)
    records = segment("in", "--roi", "regions", "--measure", "t.csv", "--window", 1, code=1)
    assert records.values("left_out") == [480, 280, None]
    assert "no file in regions matches it" in records.stderr
    assert column("t.csv", "touches_edge") == ["False", "False", "True"]


def test_labels_may_lie_beside_their_images():
    save("in/a.tif", FIELD), save("in/a_cp_masks.png", LABELS), save("in/b.tif", FIELD)
    records = segment("in", "--objects", "in", "--measure", "t.csv", code=1)
    assert records.values("status") == ["ok", "skipped", "error"]
    assert column("t.csv", "intensity_mean") == ["200.0"] * 3
    save("labels/a.png", LABELS)
    assert segment("labels", "--objects", "labels").values("objects") == [3]


def test_a_channel_is_found_by_the_files_name():
    pixels = np.stack([FIELD[::-1], FIELD])
    names = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}}
    tifffile.imwrite("a.ome.tif", pixels, metadata=names)
    assert segment("a.ome.tif", "--channel", "dapi").values("channel") == [1]
    assert "one of GFP, DAPI" in segment("a.ome.tif", "--channel", "Cy5", code=1).stderr


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("s_z{z:02}_ch{c:02}.tif", ()),
        ("c{c}_{z}.tif", ()),
        ("{z}_{word}.tif", ("--channels", "dapi,gfp")),
    ],
)
def test_a_second_number_in_the_names_is_another_axis(pattern, options):
    for z in range(12):
        for c, word in enumerate(["dapi", "gfp"]):
            pixels = np.full_like(FIELD, 50 + z) if c else FIELD
            save("in/" + pattern.format(z=z, c=c, word=word), pixels)
    given = "in", "--volume", "--channel", 0, "--window", 1, "--measure", "t.csv", *options
    (record,) = segment(*given)
    assert (record["slices"], record["message"]) == (12, "")
    assert column("t.csv", "intensity_mean_1") == ["55.5"] * 2
    Path("in", pattern.format(z=5, c=1, word="gfp")).unlink()
    assert "lacking" in segment(*given, code=1).stderr


@pytest.mark.parametrize("is_held", [True, False])
def test_own_labels_are_measured_under_their_numbers(is_held, monkeypatch):
    if not is_held:
        monkeypatch.setattr(LIMITS, "kept_bytes", 100)
        monkeypatch.setattr(LIMITS, "labelled_pixels", 2000)
    for z in range(5):
        save(f"in/{z}.tif", FIELD), save(f"given/{z}.tif", LABELS)
    options = "--volume", "--render", "objects", "--ring", 1
    segment("in", *options, "--objects", "given", "-o", "own.tif", "--measure", "a.csv")
    (record,) = segment("own.tif", *options, "-o", "again.tif", "--measure", "b.csv")
    assert "label image" in record["message"] and record["thresholds"] == []
    np.testing.assert_array_equal(tifffile.imread("again.tif"), [LABELS] * 5)
    assert column("a.csv", "volume") == column("b.csv", "volume") == ["120", "180", "300"]
    assert column("a.csv", "ring_area") == ["70", "90", "160"]


@pytest.mark.parametrize("table", ["p.csv", "p.jsonl"])
def test_pore_sizes_and_outlines_are_kept_on_resuming(table):
    given = "in", "--window", 1, "--pore-sizes", table, "--format", "geojson", "--skip-existing"
    save("in/a.png", FIELD)
    said = segment(*given, "--pixel-size", "1,5um").stderr
    assert "pixel size: x = 1 um, y = 5 um\n" in said
    segment(*given)
    first = Path(table).read_text()
    save("in/b.png", FIELD)
    assert segment(*given).values("status") == ["skipped", "ok"]
    assert Path(table).read_text().startswith(first) and "b.png" in Path(table).read_text()
    Path("in_seg/a.geojson").write_bytes(Path("in_seg/a.geojson").read_bytes()[:-9])
    assert segment(*given).values("status") == ["ok", "skipped"]
    assert "earlier table of pore sizes" in segment("in", "--measure", table, code=2).stderr


def test_a_users_outlines_are_not_replaced():
    save("a.png", FIELD)
    Path("a.geojson").write_text('{"type":"FeatureCollection","features":[]}')
    assert "did not write it" in segment("a.png", "-o", "a.geojson", code=1).stderr


def test_outlines_of_a_smaller_level_are_in_full_size():
    with tifffile.TiffWriter("slide.tif") as file:
        file.write(FIELD.repeat(4, 0).repeat(4, 1), subifds=1, tile=(16, 16))
        file.write(FIELD, subfiletype=1, tile=(16, 16))
    outlines = []
    for level in 0, 1:
        segment("slide.tif", "--level", level, "--window", 1, "-o", "a.geojson")
        outlines.append(json.loads(Path("a.geojson").read_text())["features"])
    assert outlines[0] == outlines[1] and len(outlines[0]) == 2


def test_outlines_of_a_stack_name_their_planes():
    tifffile.imwrite("a.tif", np.stack([FIELD] * 2), imagej=True, metadata={"axes": "TYX"})
    segment("a.tif", "-o", "a.geojson")
    features = json.loads(Path("a.geojson").read_text())["features"]
    assert [own["geometry"]["plane"]["t"] for own in features] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "options", [("--preset", "tissue"), ("--objects", "labels.tif", "--channel", 1)]
)
def test_strips_of_a_vast_slide_change_nothing(options, device, monkeypatch):
    labels = np.tile(LABELS, (8, 2))
    pixels = np.where(labels[..., None], (190, 70, 140), (236, 226, 198))
    pixels += np.random.default_rng(0).integers(-2, 3, pixels.shape)
    save("slide.tif", pixels.astype(np.uint8), tile=(16, 16), compression="zlib")
    save("labels.tif", labels), save("roi.png", np.indices(labels.shape).sum(axis=0) > 60)
    given = "slide.tif", *options, "--roi", "roi.png", "--ring", 3, "--shapes"
    for name in "whole", "strips":
        segment(*given[:-3], "-o", f"{name}.png", device=device)
        segment(*given, "-o", f"{name}.geojson", "--measure", f"{name}.csv", device=device)
        for limit in "vast_bytes", "strip_bytes", "kept_bytes", "labelled_pixels":
            monkeypatch.setattr(LIMITS, limit, 4000)
    np.testing.assert_array_equal(white("whole.png"), white("strips.png"))
    for suffix in "csv", "geojson":
        assert Path(f"whole.{suffix}").read_bytes() == Path(f"strips.{suffix}").read_bytes()
    assert len(rows("whole.csv")) > 2
