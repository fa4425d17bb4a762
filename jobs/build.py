#!/usr/bin/env python
"""Ingest, train and promote: ray job submit -- jobs/build.py SOURCE --name NAME"""

from morelli.cli import main

main("build")
