"""PDF in and out, held to poppler and qpdf where they are installed."""

import io
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg.errors import InputError
from tests.command import invoke, process, save, segment, tree, white
from tests.containers.writing import blobs, read
from tests.data import DATA, needs_data

pypdf = pytest.importorskip("pypdf")
pytest.importorskip("pikepdf")
pytest.importorskip("pypdfium2")
pytestmark = pytest.mark.usefixtures("folder")
needs_tools = pytest.mark.skipif(
    not (shutil.which("qpdf") and shutil.which("pdftoppm")), reason="no qpdf or poppler"
)
SCAN = blobs(150, 100, dtype=np.uint8)
FILLING = "72 0 0 108 0 0 cm /Scan Do"  # At 100 dpi.
TEXT = "BT /Font 12 Tf {mode} Tr 10 50 Td (Words) Tj ET"


def pdf(drawing=FILLING, *, pixels=SCAN, size=(72, 108), rotation=0, stored=None, form=None):
    """One page, on which `drawing` may use the image /Scan, the form /Form and the font /Font."""
    writer, generic = pypdf.PdfWriter(), pypdf.generic

    def parsed(text):
        return generic.read_object(io.BytesIO(f"<<{text}>> ".encode()), writer)

    def stream(fields, data):
        (made := generic.StreamObject()).update(parsed(fields))
        made.set_data(data)
        return f"{writer._add_object(made).idnum} 0 R"

    colours = f"/ColorSpace /Device{'RGB' if pixels.ndim == 3 else 'Gray'} /BitsPerComponent 8"
    fields, data = stored or (f"{colours} /Filter /FlateDecode", zlib.compress(pixels.tobytes()))
    sides = f"/Subtype /Image /Width {pixels.shape[1]} /Height {pixels.shape[0]}"
    objects = f"/Scan {stream(f'{sides} {fields}', data)}"
    if form:
        fields = f"/Subtype /Form /BBox [0 0 999 999] /Resources <</XObject <<{objects}>> >>"
        objects = f"/Form {stream(fields, form.encode())}"
    font = "/Font <</Font <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> >>"
    contents = f"/Contents {stream('', drawing.encode())} /Rotate {rotation}"
    page = writer.add_blank_page(*size)
    page.update(parsed(f"{contents} /Resources <</XObject <<{objects}>> {font}>>"))
    writer.write("a.pdf")
    return "a.pdf"


def drawn(path, dpi, *options):
    """By poppler."""
    subprocess.run(["pdftoppm", "-gray", "-r", str(dpi), *options, path, "drawn"], check=True)
    files = sorted(Path().glob("drawn*"))
    pages = [np.array(Image.open(file)) for file in files]
    for file in files:
        file.unlink()
    return pages


def sizes(path):
    return np.array([page.mediabox[2:] for page in pypdf.PdfReader(path).pages], float)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(
    ("matrix", "size", "shown"),
    [
        ("72 0 0 108 0 0", (72, 108), SCAN),
        ("72 0 0 -108 0 108", (72, 108), SCAN[::-1]),
        ("-72 0 0 108 72 0", (72, 108), SCAN[:, ::-1]),
        ("0 72 -108 0 108 0", (108, 72), np.rot90(SCAN)),
        ("0 72 108 0 0 0", (108, 72), np.rot90(SCAN)[:, ::-1]),
        ("72 0 0 108 -7.2 0", (64.8, 93.6), SCAN[20:, 10:]),
        ("72 0 0 108 5 9", (90, 120), SCAN),
    ],
    ids=["plain", "flipped", "mirrored", "turned", "transposed", "cropped", "inset"],
)
def test_a_scan_comes_upright_at_its_own_resolution(matrix, size, shown, rotation):
    (page,), image = read(pdf(f"{matrix} cm /Scan Do", size=size, rotation=rotation), dpi=40)
    assert np.array_equal(page, np.rot90(shown, -rotation // 90))
    assert (image.pages[0].resolution.x, image.pages[0].resolution.y) == (100, 100)


@pytest.mark.parametrize(
    ("drawing", "own_dpi"),
    [
        (f"q {FILLING} Q {TEXT.format(mode=3)}", None),
        (f"{TEXT.format(mode=0)} {FILLING}", None),
        (f"1 g -9 -9 200 200 re f 0 0 72 108 re W n {FILLING}", None),
        (f"q {FILLING} Q {TEXT.format(mode=0)}", 100),
        (f"q {FILLING} Q 9 9 20 20 re f", 100),
        (f"q {FILLING} Q 18 0 0 27 0 0 cm /Scan Do", 400),
        ("20 0 0 30 0 0 cm /Scan Do", 300),
        ("", 300),
    ],
    ids=["ocr", "ocr beneath", "paper", "stamp", "redacted", "two images", "figure", "empty"],
)
def test_any_other_page_is_drawn(drawing, own_dpi):
    """One with a scan is drawn at its finest image's resolution."""
    for dpi in None, 144:
        (page,), _ = read(pdf(drawing), dpi=dpi)
        if own_dpi:
            assert page.shape == (1.5 * (dpi or own_dpi), dpi or own_dpi)
        else:
            assert np.array_equal(page, SCAN)


def test_colour_stencils_inverted_values_and_forms():
    colour = np.moveaxis(blobs(3, 150, 100, dtype=np.uint8), 0, -1)
    assert np.array_equal(read(pdf(pixels=colour))[0][0], colour)
    stencil = "/ImageMask true", np.packbits(SCAN > 99, axis=1).tobytes()
    assert np.array_equal(read(pdf(stored=stencil))[0][0], (SCAN > 99) * 255)
    over_text = pdf(
        f"{TEXT.format(mode=0)} {FILLING}", stored=("/ImageMask true", b"\xff" * 13 * 150)
    )
    assert read(over_text)[0][0].min() < 128  # The text shows through.
    inverted = "/ColorSpace /DeviceGray /BitsPerComponent 8 /Decode [1 0]", SCAN.tobytes()
    assert np.array_equal(read(pdf(stored=inverted))[0][0], 255 - SCAN)
    in_form = pdf("2 0 0 2 0 0 cm /Form Do", form="36 0 0 54 0 0 cm /Scan Do")
    assert np.array_equal(read(in_form)[0][0], SCAN)


@pytest.mark.parametrize("password", ["secret", ""])
def test_an_encrypted_file_is_refused_by_name(password):
    writer = pypdf.PdfWriter(clone_from=pdf())
    writer.encrypt(password, "owner", algorithm="RC4-128")
    writer.write("locked.pdf")
    assert "locked.pdf: the PDF is encrypted" in segment("locked.pdf", code=1).stderr


def test_damage_is_not_filled_in():
    jpeg = save("a.jpg", SCAN).read_bytes()
    grey = "/ColorSpace /DeviceGray /BitsPerComponent 8 /Filter"
    for name, data in [
        ("DCTDecode", jpeg[:-900]),
        ("FlateDecode", zlib.compress(SCAN.tobytes())[:-900]),
        ("JPXDecode", bytes(900)),
    ]:
        with pytest.raises(InputError, match="damaged"):
            read(pdf(stored=(f"{grey} /{name}", data)))
    Path("b.pdf").write_bytes(Path(pdf()).read_bytes()[:-400])
    assert "truncated" in segment("b.pdf", code=1).stderr
    assert "more than the limit" in segment(pdf(""), "--dpi", 1e6, code=1).stderr


@needs_tools
@pytest.mark.parametrize("dpi", [72, 150, 200, 300, 600])
def test_poppler_gives_back_each_mask(dpi):
    shapes = [(dpi, 2 * dpi), (301, 203), (1001, 77), (58, 119), (425, 275), (350, 725)]
    for number, shape in enumerate(shapes):
        noise = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
        save(f"pages/p{5 * number}.png", noise, dpi=(dpi, dpi))
    segment("pages", "--window", 1)
    records = segment("pages", "--window", 1, "-o", "book.pdf")
    assert records.values("input") == [f"pages/p{5 * number}.png" for number in range(6)]
    subprocess.run(["qpdf", "--check", "book.pdf"], check=True, capture_output=True)
    assert sizes("book.pdf") == pytest.approx(np.array(shapes)[:, ::-1] * 72 / dpi, abs=1e-3)
    again, _ = read("book.pdf")
    for number, page in enumerate(drawn("book.pdf", dpi)):
        mask = white(f"pages_seg/p{5 * number}.png") * 255
        assert np.array_equal(page, mask) and np.array_equal(again[number], mask)
    assert number == 5


@needs_tools
def test_a_page_keeps_its_size_and_its_margins(device):
    source = pdf("72 0 0 108 7.2 14.4 cm /Scan Do", size=(86.4, 129.6), rotation=90)
    (record,) = segment(source, "--dpi", 50, "-o", "b.pdf", device=device)
    assert not record["message"]
    assert sizes("b.pdf")[0] == pytest.approx((129.6, 86.4), abs=1e-3)
    mask = gpuseg.segment(np.rot90(SCAN, -1), device="cpu").labels * 255
    assert np.array_equal(drawn("b.pdf", 100)[0][10:110, 20:170], mask)


def test_what_is_not_carried_over_is_said():
    source = pdf(f"q {FILLING} Q {TEXT.format(mode=3)}")
    assert "text layer is not carried over" in segment(source, "--format", "pdf").stderr
    assert not segment(source)[0]["message"]
    assert segment(source, "--format", "pdf", "--skip-existing")[0]["status"] == "skipped"
    assert "give --dpi" in segment(save("a.png", SCAN), "-o", "b.pdf").stderr
    assert not segment("a.png", "-o", "b.pdf", "--dpi", 50)[0]["message"]
    assert sizes("b.pdf").tolist() == [[144, 216]]


def test_inputs_join_as_given_and_a_failure_is_named():
    save("in/b.tif", blobs(2, 30, 40, dtype=np.uint8)), save("in/a.png", SCAN)
    segment("in/b.tif", pdf(), "in/a.png", "--dpi", 72, "-o", "in/book.pdf")
    assert sizes("in/book.pdf").tolist() == [[40, 30], [40, 30], [72, 108], [100, 150]]
    Path("in/c.png").write_bytes(b"\x89PNG")
    done = process("segment", "in", "-o", "in/book.pdf", "--device=cpu", "-q")
    assert done.returncode == 1 and b"lacks the 1 input that failed" in done.stderr
    assert len(sizes("in/book.pdf")) == 4
    piped = process("segment", "in", "-o", "-", "--format", "pdf", "--device=cpu").stdout
    assert len(sizes(io.BytesIO(piped))) == 3
    before = Path("in/book.pdf").read_bytes()
    assert "no page was made" in segment("in/c.png", "none", "-o", "in/book.pdf", code=1).stderr
    assert Path("in/book.pdf").read_bytes() == before


@pytest.mark.parametrize("options", ["--shard 0/2", "--overlay", "--classes 3", "--render objects"])
def test_what_a_book_cannot_do_is_refused(options):
    save("a.png", SCAN), save("b.png", SCAN)
    invoke("segment", "a.png", "b.png", "-o", "book.pdf", *options.split(), code=2)
    assert tree() == ["a.png", "b.png"]


def test_resuming_replaces_a_cut_mask_but_not_a_locked_file():
    options = pdf(), "--format", "pdf", "--skip-existing"
    segment(*options)
    Path("a_seg.pdf").write_bytes(Path("a_seg.pdf").read_bytes()[:-99])
    assert segment(*options)[0]["status"] == "ok"
    writer = pypdf.PdfWriter(clone_from="a.pdf")
    writer.encrypt("secret", algorithm="RC4-128")
    writer.write("a_seg.pdf")
    assert "--force" in segment(*options, code=1).stderr


def test_a_pdf_is_never_written_over_its_input():
    assert "is an input" in invoke("segment", pdf(), "-o", "a.pdf", code=2).stderr


@needs_tools
@needs_data("containers")
@pytest.mark.parametrize("name", ["c02-22", "ccitt", "rotated_skew"])
def test_real_scans(name):
    source = DATA / f"containers/pdf/{name}.pdf"
    (page,), image = read(source)
    if name == "rotated_skew":
        assert np.mean((drawn(source, 300)[0] > 127) == (page > 127)) > 0.98
    else:
        subprocess.run(["pdfimages", "-png", "-j", source, "stored"], check=True)
        (stored := Image.open(*Path().glob("stored-000.*"))).draft("L", None)
        assert np.array_equal(page, stored.convert("L"))
    segment(source, "-o", "small.pdf")
    segment(source, "-o", "mask.png")
    subprocess.run(["qpdf", "--check", "small.pdf"], check=True, capture_output=True)
    assert np.array_equal(
        drawn("small.pdf", image.pages[0].resolution.x)[0], white("mask.png") * 255
    )


@needs_data("containers")
@pytest.mark.parametrize(("name", "shrinks"), [("c02-22", True), ("rotated_skew", False)])
def test_a_colour_scan_shrinks_and_one_in_jbig2_is_kept(name, shrinks):
    source = DATA / f"containers/pdf/{name}.pdf"
    (record,) = segment(source, "--preset", "document", "-o", "small.pdf")
    assert record["status"] == ("ok" if shrinks else "kept")
    assert Path("small.pdf").stat().st_size <= source.stat().st_size / (3 if shrinks else 1)
