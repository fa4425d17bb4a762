"""Looking after a store: its runs, and its space."""
