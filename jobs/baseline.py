#!/usr/bin/env python
"""Train a baseline for one --attribute: ray job submit jobs/baseline.py"""

from morelli.cli import main

main("train", "baseline", "--sample-if-empty")
