"""A job that its worker sums up has the outcome that the GPU's owner would have given it."""

import numpy as np
import pytest

from gpuseg import backend
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Outputs, Plane
from gpuseg.pipeline import stages
from gpuseg.pipeline.jobs import Job
from tests import pictures

PHOTOGRAPH = pictures.sample("camera.png")[::4, ::4].copy()
HOT_PIXELS = PHOTOGRAPH.astype(np.uint16)
HOT_PIXELS[5, :40] = 60000
CASES = {
    "plain": (PHOTOGRAPH, {}, True),
    "three classes": (PHOTOGRAPH, {"classes": 3}, True),
    "left out": (np.where(PHOTOGRAPH < 9, np.nan, PHOTOGRAPH).astype("f4"), {}, True),
    "hot pixels": (HOT_PIXELS, {}, False),
    "flat": (PHOTOGRAPH * 0, {}, False),
    "prepared": (PHOTOGRAPH, {"gamma": 2}, False),
    "sifted": (PHOTOGRAPH, {"min_size": 9}, False),
    "ignored": (PHOTOGRAPH, {"ignore": 300}, False),
}


@pytest.mark.parametrize("name", CASES)
def test_only_what_would_add_nothing_is_passed_over(name, monkeypatch):
    pixels, keywords, expected = CASES[name]
    options, verdicts, is_plain = Options(**keywords), [], stages.is_plain

    def outcome(judge):
        monkeypatch.setattr(stages, "is_plain", judge)
        outputs = Outputs(np.empty(pixels.shape, np.uint8))
        job = Job([Plane(pixels)], [outputs], options, Drawing.labels(options.classes))
        found = stages.run(backend.choose("cpu", 3).acquire(), job)
        return found._replace(timings={}, found=list(found.found))

    quick = outcome(lambda *given: verdicts.append(is_plain(*given)) or verdicts[-1])
    assert verdicts == [expected]
    assert quick == outcome(lambda *_: False)
