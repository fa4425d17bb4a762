#!/usr/bin/env python
"""Train the retrieval model: ray job submit jobs/retrieval.py"""

from morelli.cli import main

main("train", "retrieval", "--sample-if-empty")
