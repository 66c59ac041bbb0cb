"""CUDA sources, installed as `gpuseg.kernels`."""
