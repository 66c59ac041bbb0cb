"""The NumPy twin of the CUDA kernels: each module matches the kernel of its name."""
