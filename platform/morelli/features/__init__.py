"""Running a frozen backbone: a runtime for each kind of hardware, and the cache that they fill."""
