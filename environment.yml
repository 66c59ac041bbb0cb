# conda env create -f environment.yml, in a clone. A GPU needs only its driver besides.
name: gpuseg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - click>=8.2.1
  - cuda-nvrtc
  - cxx-compiler
  - imagecodecs>=2026.3.6
  - numpy>=2.0
  - pycuda>=2025.1.2
  - tifffile>=2026.2.24
  - tqdm>=4.66
  - pip
  - pip:
      - pillow>=13.0
      - .
