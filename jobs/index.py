#!/usr/bin/env python
"""Make a collection searchable: ray job submit jobs/index.py"""

from morelli.cli import main

main("index")
