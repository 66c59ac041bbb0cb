"""`gpuseg bench`: each suite checks its results, then times gpuseg beside the installed peers."""

# Each is a module here with `run(settings) -> Iterator[Table]`.
SUITES = {
    "jobs": "books, plates, volumes and slides, beside threaded scripts",
    "resident": "a call for an image on the GPU, beside CuPy and cuCIM",
    "arrays": "a call for a NumPy array, beside OpenCV and scikit-image",
    "stages": "each stage alone, on the GPU and each instruction set",
    "search": "every search beside the optimum, and scikit-image",
    "paper": "the whole of `gpuseg compare`, beside mealpy",
    "scoring": "the whole of `gpuseg score`",
    "decoding": "JPEG and LZW on the GPU, beside libjpeg-turbo and libtiff",
    "objects": "counting and measuring, beside cuCIM and scikit-image",
    "scale": "time and host memory as one image grows",
    "vast": "100,000 x 100,000 pixels, beside Dask and scikit-image",
    "quality": "F-measures, words read and nuclei told apart",
    "generation": "one generation of the ring swarm, beside EvoX",
    "asynchronous": "pso-async beside pso, in time to a given error",
    "populations": "each optimiser on each device as the population grows",
    "cec": "errors on the CEC 2008 functions, beside published ones",
    "mixed": "how often the mixed-integer problems are solved",
}
