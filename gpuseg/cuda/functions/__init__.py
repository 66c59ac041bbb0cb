"""The optimisers on any function, for `gpuseg optimize`."""
