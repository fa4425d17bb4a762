"""From a catalog and its images to a collection in the store."""
