"""The drivers of the stages. Each launches its kernels on a `Queue`, of either device."""
