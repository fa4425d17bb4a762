#!/usr/bin/env python
"""Train the knowledge graph model for one --attribute: ray job submit jobs/kgm.py"""

from morelli.cli import main

main("train", "kgm", "--sample-if-empty")
