#!/usr/bin/env python
"""Read a source into a collection: ray job submit -- jobs/ingest.py SOURCE --name NAME"""

from morelli.cli import main

main("ingest")
