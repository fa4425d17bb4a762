#!/usr/bin/env python
"""Train the multi-task model, on the sample if the store is empty: ray job submit jobs/mtl.py"""

from morelli.cli import main

main("train", "mtl", "--sample-if-empty")
