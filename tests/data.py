"""Where tests find pictures: the project's samples, and public data sets if they are present."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_images"
DATA = Path(os.environ.get("GPUSEG_DATA", ROOT.parent / "shared" / "data")).absolute()

needs_data = pytest.mark.needs_data  # Takes the name of a folder in DATA.
