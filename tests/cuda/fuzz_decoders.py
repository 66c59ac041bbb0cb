"""`python -m tests.cuda.fuzz_decoders FIRST_SEED SECONDS` holds the kernels to the libraries."""

import itertools
import sys
import time

from tests.compressed import compare, damaged, random_jpeg, random_tiff, with_odd_tags

COPIES = 15


def fuzz(make, seed):
    """Whether the kernels decoded a random file, and each of its damaged copies."""
    data = make(seed)
    harms = [damaged, damaged, with_odd_tags if make is random_tiff else damaged]
    return compare([data, *(harms[copy % 3](data, [seed, copy]) for copy in range(COPIES))])


def main(first_seed, seconds):
    deadline, verdicts = time.monotonic() + seconds, {random_jpeg: [], random_tiff: []}
    for seed, make in ((seed, make) for seed in itertools.count(first_seed) for make in verdicts):
        if time.monotonic() > deadline:
            break
        try:
            verdicts[make] += fuzz(make, seed)
        except Exception as error:
            error.add_note(f"with {make.__name__}({seed})")
            raise
    for make, decoded in verdicts.items():
        print(f"{make.__name__}: {len(decoded)} files, of which the kernels took {sum(decoded)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
