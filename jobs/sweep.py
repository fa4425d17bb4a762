#!/usr/bin/env python
"""Search a model's settings: ray job submit -- jobs/sweep.py context --trials 50"""

from morelli.cli import main

main("sweep")
