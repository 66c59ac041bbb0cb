"""A pool of worker processes. No library's will do: `multiprocessing` and its kin give a worker one
call at a time, while ours keep many pages in shared memory on their way through the parent's GPU.
"""
