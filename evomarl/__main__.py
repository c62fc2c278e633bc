import os
import sys


def main() -> int:
    """The command. It imports from the current folder only what a setting names."""
    os.environ["PYTHONSAFEPATH"] = "1"  # For the processes that it starts.
    from evomarl.cli.main import main as run

    return run()


if __name__ == "__main__":
    # `python -m` puts the current folder first. Only an uninstalled checkout needs it there.
    if sys.path[0] == os.getcwd() and not __file__.startswith(f"{sys.path[0]}{os.sep}evomarl"):  # noqa: PTH109
        del sys.path[0]
    raise SystemExit(main())
