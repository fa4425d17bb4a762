#!/usr/bin/env python
"""Run the rows of the paper's Table 1: ray job submit -- jobs/reproduce.py --max-hours 12"""

from morelli.cli import main

main("reproduce")
