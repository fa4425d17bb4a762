#!/usr/bin/env python
"""Train the media model: ray job submit jobs/media.py"""

from morelli.cli import main

main("train", "media")
