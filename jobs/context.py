#!/usr/bin/env python
"""Train the model with all heads and the graph: ray job submit jobs/context.py"""

from morelli.cli import main

main("train", "context", "--sample-if-empty")
