"""From pixels to levels, their histogram, and the drawn mask."""
