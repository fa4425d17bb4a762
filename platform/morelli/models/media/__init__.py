"""Models that tell the medium, and show where they saw it."""
