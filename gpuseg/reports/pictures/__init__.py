"""Results to look at: overlays, plots and the HTML page."""
