"""Who takes the steps of each file: threads, processes or a cluster."""
