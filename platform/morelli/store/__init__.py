"""The store: one folder or bucket that holds collections, features, runs and model versions."""
