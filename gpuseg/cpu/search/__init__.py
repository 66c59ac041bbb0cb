"""From a histogram to its thresholds."""
