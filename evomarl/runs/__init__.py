"""A run from start to end: its config, the loop, its checks and files; and sweeps of many."""
