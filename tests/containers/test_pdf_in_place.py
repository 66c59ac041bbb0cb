"""From PDF to PDF under a page preset, only the scans change. Poppler and qpdf are the judges."""

import io
import re
import subprocess
import zlib
from base64 import a85encode
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from gpuseg.bench import scenes
from tests.command import contents, invoke, process, save, segment, tree, white
from tests.containers.test_pdf import drawn, needs_tools, sizes
from tests.containers.writing import read
from tests.data import DATA, needs_data

pikepdf = pytest.importorskip("pikepdf")
pytestmark = [pytest.mark.usefixtures("folder"), needs_tools]
PAGE = scenes.scan(400)[:, :300]  # It fills 72 x 96 points at 300 dpi.
FILL = "q 72 0 0 96 0 0 cm /A Do Q "
WORDS = "BT /Font 9 Tf {} Tr 5 50 Td (Words) Tj ET "
PRESET = "--preset", "document"
GREY = "/ColorSpace/DeviceGray/BitsPerComponent 8"


def photograph():
    coarse = np.random.default_rng(0).integers(0, 256, (16, 12, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((300, 400), Image.Resampling.BICUBIC))


def jpeg(pixels=PAGE, **keywords):
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=90, **keywords)
    return file.getvalue()


class Document:
    def __init__(self):
        self.pdf = pikepdf.new()

    def parsed(self, text):
        return self.pdf.make_indirect(pikepdf.Object.parse(f"<<{text}>>".encode()))

    def image(self, data=None, coding="/DCTDecode", shape=PAGE.shape, fields=GREY):
        height, width = shape
        described = f"/Subtype/Image/Width {width}/Height {height}/Filter {coding}{fields}"
        stream = self.pdf.make_stream(data or jpeg())
        stream.stream_dict.update(self.parsed(described))
        return stream

    def plain(self, pixels):
        return self.image(zlib.compress(pixels.tobytes()), "/FlateDecode", pixels.shape)

    def plate(self):
        return self.image(jpeg(photograph()), fields=GREY.replace("Gray", "RGB"))

    def page(self, drawing=FILL, images=None, **entries):
        page = self.pdf.add_blank_page(page_size=(72, 96))
        font = self.parsed("/Type/Font/Subtype/Type1/BaseFont/Helvetica")
        images = {"/A": self.image()} if images is None else images
        page.Resources = {"/XObject": images, "/Font": {"/Font": font}}
        page.Contents = self.pdf.make_stream(drawing.encode())
        for key, value in entries.items():
            page.obj[f"/{key}"] = value
        return page

    def save(self, name="a.pdf"):
        level = pikepdf.StreamDecodeLevel.none
        self.pdf.save(name, compress_streams=False, stream_decode_level=level)
        return name


@pytest.fixture
def book():
    return Document()


def shrink(*arguments, **keywords):
    return segment(*arguments, *PRESET, "-o", "small.pdf", **keywords)


def said(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def stored(path):
    """Each image's width, height, bits and coding."""
    rows = map(str.split, said("pdfimages", "-list", path).splitlines()[2:])
    return [(int(row[3]), int(row[4]), int(row[7]), row[8]) for row in rows]


def codings(path):
    return [coding for *_, coding in stored(path)]


def looks_alike(before, after="small.pdf"):
    said("qpdf", "--check", after)
    pairs = zip(drawn(before, 300, "-cropbox"), drawn(after, 300, "-cropbox"), strict=True)
    return all(_has_the_same_ink(old <= 128, new <= 128) for old, new in pairs)


def _has_the_same_ink(old, new):
    """An enlarged mask's strokes are bolder, so ink may be added right beside the scan's."""
    beside = ndimage.binary_dilation(old, np.ones((3, 3)))
    return np.mean(old & ~new | new & ~beside) < 0.02


def finished(name, title):
    """A searchable scan with all that a document can have."""
    pdf = (book := Document()).pdf
    first, second = book.page(FILL + WORDS.format(3)), book.page(UserUnit=2)
    link, note = (book.parsed(f"/Subtype/{kind}/Rect[1 1 9 9]") for kind in ("Link", "Text"))
    field = book.parsed(f"/Subtype/Widget/FT/Tx/T({title})/V(filled)/Rect[9 9 40 19]")
    link.Dest, note.Contents = [second.obj, pikepdf.Name.Fit], "A note"
    first.Annots, pdf.Root.AcroForm = [link, note, field], {"/Fields": [field]}
    pdf.Root.PageLabels = book.parsed("/Nums[0<</S/r>>]")
    pdf.attachments["notes.txt"] = title.encode()
    with pdf.open_outline() as outline:
        outline.root.append(pikepdf.OutlineItem(title, 1))
    with pdf.open_metadata() as metadata:
        metadata["dc:title"] = title
    return book.save(name)


def inventory(path):
    with pikepdf.open(path) as pdf, pdf.open_outline() as outline:
        notes = [note for page in pdf.pages for note in page.get("/Annots", ())]
        return {
            "text": said("pdftotext", path, "-").split(),
            "bookmarks": [(own.title, pdf.pages.index(own.destination[0])) for own in outline.root],
            "links": [pdf.pages.index(note.Dest[0]) for note in notes if "/Dest" in note],
            "notes": [str(note.Contents) for note in notes if "/Contents" in note],
            "fields": [(str(own.T), str(own.V)) for own in pdf.Root.AcroForm.Fields],
            "labels": [page.label for page in pdf.pages],
            "units": [page.get("/UserUnit") for page in pdf.pages],
            "files": [own.get_file().read_bytes() for own in pdf.attachments.values()],
            "titles": [str(pdf.docinfo.Title), pdf.open_metadata()["dc:title"]],
        }


def test_all_but_the_scans_is_kept(device):
    records = shrink(finished("a.pdf", "One"), device=device)
    assert records.values("status") == ["ok", "ok"] and not any(records.values("message"))
    assert inventory("small.pdf") == inventory("a.pdf") and "Words" in inventory("a.pdf")["text"]
    assert codings("small.pdf") == ["ccitt"] * 2 and looks_alike("a.pdf")
    assert b"DCTDecode" not in Path("small.pdf").read_bytes()
    assert "a.pdf page 2 ->" in records.stderr


def test_joined_documents_keep_theirs():
    pictures = save("b.png", PAGE), save("c.jpg", photograph())
    shrink(finished("a.pdf", "One"), *pictures, finished("d.pdf", "Two"))
    said("qpdf", "--check", "small.pdf")
    found = inventory("small.pdf")
    assert found.pop("text").count("Words") == 2
    assert found == {
        "bookmarks": [("One", 1), ("Two", 5)],
        "links": [1, 5],
        "notes": ["A note"] * 2,
        "fields": [("One", "filled"), ("Two", "filled")],
        "labels": ["i", "ii", "3", "4", "i", "ii"],
        "units": [None, 2, None, None, None, 2],
        "files": [b"One", b"Two"],
        "titles": ["One", "One"],
    }
    assert codings("small.pdf") == ["ccitt"] * 3 + ["jpeg"] + ["ccitt"] * 2


@pytest.mark.parametrize(
    ("drawing", "entries"),
    [
        (FILL, {"Rotate": 90}),
        (FILL, {"Rotate": 180, "CropBox": [7.2, 0, 72, 72]}),
        ("0 96 -72 0 72 0 cm /A Do", {}),
        ("0 -96 -72 0 72 96 cm /A Do", {"Rotate": 270}),
        ("-72 0 0 96 72 0 cm /A Do", {}),
        (FILL + "1 0 0 RG 0 9 m 72 9 l S", {}),
        (FILL + WORDS.format(0), {}),
    ],
    ids=["rotated", "cropped", "turned", "transposed", "mirrored", "line", "stamp"],
)
def test_a_mask_takes_the_place_of_its_scan(book, drawing, entries, device):
    book.page(drawing, **entries)
    shrink(book.save(), device=device)
    ((width, height, *rest),) = stored("small.pdf")
    assert width >= 300 and 3 * height == 4 * width and rest == [1, "ccitt"]
    assert looks_alike("a.pdf") and said("pdftotext", "a.pdf", "-") == said(
        "pdftotext", "small.pdf", "-"
    )


def test_a_scan_in_several_images_keeps_its_finest_resolution(book):
    strips = "q 72 0 0 48 0 48 cm /A Do Q 72 0 0 48 0 0 cm /B Do"
    book.page(strips, {"/A": book.plain(PAGE[:200]), "/B": book.plain(PAGE[200:])})
    fine = np.packbits(PAGE.repeat(2, 0).repeat(2, 1) > 128, axis=1).tobytes()
    ink = book.plain(np.zeros((100, 75), np.uint8))
    ink.Mask = book.image(zlib.compress(fine), "/FlateDecode", (800, 600), "/ImageMask true")
    paper = book.plain(np.random.default_rng(0).integers(225, 235, (200, 150), np.uint8))
    book.page(FILL + FILL.replace("/A", "/B"), {"/A": paper, "/B": ink})
    assert [page.shape for page in read(book.save())[0]] == [(400, 300), (800, 600)]
    assert shrink("a.pdf").values("status") == ["ok", "ok"]
    (first, *_), (second, *_) = stored("small.pdf")
    assert first >= 300 and second >= 600 and looks_alike("a.pdf")


def test_digital_pages_and_pictures_are_kept_and_named(book, device):
    book.page(WORDS.format(0), {})
    book.page("q 20 0 0 30 0 0 cm /A Do Q " + WORDS.format(0))
    book.page()
    book.page(images={"/A": book.plate()})
    records = shrink(book.save(), "--overlay", device=device)
    assert records.values("status") == ["kept", "kept", "ok", "kept"]
    assert "pages 1-2: kept as it is, since it is no scan" in records.stderr
    assert "page 4: kept as it is, since it is a picture" in records.stderr
    assert not re.search("^gpuseg: .*kept as it is", records.stderr, re.MULTILINE)  # As errors do.
    same = [*map(np.array_equal, drawn("a.pdf", 150), drawn("small.pdf", 150))]
    assert same == [True, True, False, True]
    assert shrink("a.pdf", "--no-keep-pictures")[3]["status"] != "kept"
    assert codings("small.pdf") == ["jpeg", "ccitt", "ccitt"]
    invoke("segment", "a.pdf", *PRESET, "-o", "small.pdf", "--report", "r.html", "--plot", "p.png")
    assert "it is a picture" in Path("r.html").read_text()


@pytest.mark.parametrize("share", ["file", "all"])
def test_pages_that_are_no_scans_do_not_sway_a_shared_threshold(book, share):
    book.page(), book.page(images={"/A": book.image(jpeg(PAGE[::-1]))})
    alone = shrink(book.save(), "--share", share)[0]["thresholds"]
    book.page("0.5 g 0 0 40 96 re f", {})
    assert shrink(book.save(), "--share", share)[0]["thresholds"] == alone


def test_a_hidden_scan_is_not_shown(book):
    book.pdf.Root.OCProperties = {"/OCGs": [layer := book.parsed("/Type/OCG/Name(Scan)")]}
    book.pdf.Root.OCProperties.D = {"/OFF": [layer]}
    book.page(WORDS.format(0) + FILL).Resources.XObject.A.OC = layer
    (page,), _ = read(book.save())
    assert np.mean((page > 128) == (drawn("a.pdf", 300)[0] > 128)) > 0.99 and page.min() == 0
    assert shrink(save("b.png", PAGE), "a.pdf")[1]["status"] == "kept"
    assert np.array_equal(drawn("small.pdf", 100)[1], drawn("a.pdf", 100)[0])


def test_no_page_grows(book):
    shared = book.image()
    for _ in range(4):
        book.page(images={"/A": shared})
    checks = np.indices((400, 300)).sum(axis=0) // 2 % 2 * 255  # Group 4 is bad at these.
    book.page(images={"/A": book.plain(checks.astype(np.uint8))})
    records = shrink(book.save())
    assert records.values("status") == ["ok"] * 4 + ["kept"]
    assert "would not shrink" in records[4]["message"] and looks_alike("a.pdf")
    assert Path("small.pdf").read_bytes().count(b"CCITTFaxDecode") == 1


DAMAGED = {
    "cut JPEG": (jpeg()[:-3000], "/DCTDecode"),
    "wrapped JPEG": (zlib.compress(jpeg()[:-3000]), "[/FlateDecode/DCTDecode]"),
    "zeros": (jpeg()[:4000] + bytes(4096) + jpeg()[8096:], "/DCTDecode"),
    "cut Flate": (zlib.compress(PAGE.tobytes())[:-9000], "/FlateDecode"),
    "cut LZW": (imagecodecs.lzw_encode(PAGE.tobytes())[:-9000], "/LZWDecode"),
}


@pytest.mark.parametrize("stamp", ["", WORDS.format(0)], ids=["alone", "stamped"])
@pytest.mark.parametrize("kind", DAMAGED)
def test_a_damaged_page_is_copied_and_named(book, kind, stamp, device):
    book.page(), book.page(FILL + stamp, {"/A": book.image(*DAMAGED[kind])}), book.page()
    records = shrink(book.save(), "-q", code=1, device=device)
    assert records.values("status") == ["ok", "kept", "ok"]
    assert "a.pdf: page 2: kept as it is: damaged" in records.stderr
    assert codings("small.pdf")[::2] == ["ccitt"] * 2
    assert np.array_equal(drawn("a.pdf", 100)[1], drawn("small.pdf", 100)[1])
    assert "page 2: damaged" in segment("a.pdf", "-o", "m.tif", code=1, device=device).stderr


@pytest.mark.parametrize(
    ("data", "coding"),
    [
        (jpeg()[:-2], "/DCTDecode"),
        (
            zlib.compress(read_back := imagecodecs.jpeg8_decode(jpeg()).tobytes())[:-4],
            "/FlateDecode",
        ),
        (a85encode(jpeg()) + b"~>", "[/ASCII85Decode/DCTDecode]"),
    ],
    ids=["no end of image", "no checksum", "wrapped"],
)
def test_every_pixel_is_enough(book, data, coding, device):
    book.page(images={"/A": book.image(data, coding)})
    assert read(book.save())[0][0].tobytes() == read_back
    assert shrink("a.pdf", device=device)[0]["status"] == "ok"


def test_a_signed_file_is_refused(book):
    field = book.parsed("/Subtype/Widget/FT/Sig/T(Signature)/Rect[0 0 0 0]")
    book.page(Annots=[field])
    book.pdf.Root.AcroForm = {"/Fields": [field]}
    assert shrink(book.save("blank.pdf"))[0]["status"] == "ok"
    field.V = book.parsed("/Type/Sig/ByteRange[0 1 2 3]/Contents<00>")
    before = Path("small.pdf").read_bytes()
    assert "digitally signed" in shrink(book.save(), code=1).stderr
    assert Path("small.pdf").read_bytes() == before
    assert segment("a.pdf", *PRESET, "-o", "mask.png")[0]["status"] == "ok"


def test_a_finished_document_is_skipped_and_is_the_same_each_time(book):
    book.page(CropBox=[9, 9, 72, 96]), book.page(WORDS.format(0), {})
    shrink(book.save(), "--jobs", 1)
    first = Path("small.pdf").read_bytes()
    assert shrink("a.pdf", "--skip-existing")[0]["status"] == "skipped"
    shrink("a.pdf", "--jobs", 3)
    assert Path("small.pdf").read_bytes() == first
    assert shrink("a.pdf", "--skip-existing", "--no-keep-pictures")[0]["status"] == "ok"


def test_picture_files_are_kept_upright_and_without_their_exif():
    (exif := Image.Exif()).update({0x112: 6, 0x13B: "Photographer"})
    save("in/1.jpg", np.rot90(photograph()), exif=exif, quality=95)
    save("in/2.png", photograph()), save("in/3.png", PAGE)
    assert shrink("in").values("status") == ["kept", "kept", "ok"]
    (first, second, _), _ = read("small.pdf")
    assert np.array_equal(first, read("in/1.jpg")[0][0]) and np.array_equal(second, photograph())
    assert b"Photographer" not in Path("small.pdf").read_bytes()
    said("qpdf", "--check", "small.pdf")


def test_worker_processes_make_the_same_book_as_one_thread():
    for number in range(18):
        save(f"in/{number}.jpg", np.roll(PAGE, 9 * number, 0) if number % 5 else photograph())
    for jobs in 1, 2:
        done = process(
            "segment", "in", *PRESET, "-o", f"{jobs}.pdf", "--jobs", jobs, "--device=cpu"
        )
        assert done.returncode == 0
    assert Path("1.pdf").read_bytes() == Path("2.pdf").read_bytes()
    assert codings("2.pdf") == ["ccitt" if number % 5 else "jpeg" for number in range(18)]


def test_a_photo_that_claims_72_dpi_is_no_poster():
    save("photo.jpg", np.tile(PAGE, (6, 6)), dpi=(72, 72)), save("screen.jpg", PAGE, dpi=(72, 72))
    assert "give --dpi" in shrink("photo.jpg", "screen.jpg").stderr
    assert sizes("small.pdf") == pytest.approx(np.array([[432, 576], [300, 400]]), abs=0.01)
    shrink("photo.jpg", "--dpi", 72)
    assert sizes("small.pdf")[0] == pytest.approx([1800, 2400], abs=0.01)


def test_each_page_gets_a_png(book):
    book.page(), book.page(images={"/A": book.plain(PAGE[::-1])})
    options = book.save(), "--format", "png", "-o", "out"
    names = ["out/a_page001.png", "out/a_page002.png"]
    assert segment(*options).values("output") == names == [f"out/{own}" for own in tree("out")]
    segment("a.pdf", "-o", "both.tif")
    assert np.array_equal([*map(white, names)], white("both.tif"))
    assert Image.open(names[1]).info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert segment(*options, "--skip-existing")[0]["status"] == "skipped"
    Path(names[1]).unlink()
    assert segment(*options, "--skip-existing")[0]["status"] == "ok"
    assert "rename one" in segment(save("a_page001.jpg", PAGE), *options, code=2).stderr
    before = contents("out")
    book.page(images={"/A": book.image(*DAMAGED["cut JPEG"])})
    segment(book.save(), *options[1:], "--invert", code=1)
    assert contents("out") == before
    save(names[1], PAGE)
    assert "--force" in segment(*options, code=1).stderr


@needs_data("pages")
def test_real_plates_are_kept_and_text_is_not():
    names = "wet-day", "lion-page.00010", "1555.007", "cat.035", "zanotti-78"
    records = shrink(*(DATA / f"pages/{name}.jpg" for name in names))
    assert records.values("status") == ["kept"] * 2 + ["ok"] * 3
