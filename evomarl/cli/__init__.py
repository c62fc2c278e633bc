"""The `evomarl` command: Hydra, the sub-commands, and the screen."""
