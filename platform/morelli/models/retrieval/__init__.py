"""Models that put texts and images into one space."""
