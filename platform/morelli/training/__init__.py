"""The step loop, and the thin layer that runs it under Ray Train."""
