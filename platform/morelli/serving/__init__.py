"""Answers for new images: in process, and over HTTP on Ray Serve."""
