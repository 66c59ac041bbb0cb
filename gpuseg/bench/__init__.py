"""`gpuseg bench`: each suite checks its results, then times gpuseg beside the installed peers."""

# Each is a module here with `run(settings) -> Iterator[Table]`.
SUITES = {
    "jobs": "books, plates, volumes and slides, from start to exit, beside threaded scripts",
    "resident": "the whole call for an image already on the GPU, beside CuPy and cuCIM",
    "arrays": "the whole call for a NumPy array on each device, beside OpenCV and scikit-image",
    "stages": "each stage by itself, on the GPU and with each of the CPU's instruction sets",
    "search": "every search beside the exact optimum, and that beside scikit-image",
    "paper": "the whole of `gpuseg compare`, beside a pool of processes that run mealpy",
    "folders": "the whole command on folders of files, beside a threaded OpenCV script",
    "decoding": "JPEG and LZW on the GPU, kernel by kernel, beside libjpeg-turbo and libtiff",
    "objects": "counting and measuring, beside cuCIM and a scikit-image script, and its memory",
    "scale": "time and host memory as one image grows",
    "vast": "100,000 x 100,000 pixels by rows, beside a Dask and scikit-image script",
    "quality": "F-measures, words read and nuclei told apart, beside the classical methods",
    "generation": "one generation of the ring swarm, beside EvoX",
    "asynchronous": "pso-async beside pso, in time to a given error",
    "populations": "each optimiser on the GPU and the CPU as the population grows",
    "cec": "errors on the CEC 2008 functions, beside published ones",
    "mixed": "how often the mixed-integer problems are solved",
}
