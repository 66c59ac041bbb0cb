"""The CUDA back end: each kernel's launcher, and the only importer of PyCUDA."""
