"""What turns a game's rules into episodes: one at a time in a kernel, in a batch, or in Python."""
