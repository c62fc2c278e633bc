"""The sub-commands that take a run's settings. Each docstring is its help."""

import re
import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import evomarl

if TYPE_CHECKING:
    from evomarl.studies.comparison import Comparison


def _overrides(words: Sequence[str]) -> list[str]:
    """With Hydra's `--config-dir DIR` as an option like the others."""
    return re.sub(r"(^|\0)(--config-dir|-cd)[=\0]", r"\1config_dir=", "\0".join(words)).split("\0")


def _show(comparison: "Comparison") -> int:
    print(comparison)
    for failure in comparison.failures:
        print(f"error: {failure}", file=sys.stderr)
    return int(bool(comparison.failures))


def compare(words: Sequence[str]) -> int:
    """evomarl compare env=A,B [algo=de,es,vdn,mappo] [seeds=5] [budget.seconds=30] [out=DIR]

    Run the algorithms on the games, a core each, and say which is better. The same command again
    runs only what is missing. Any setting of a run may be given, and swept with commas.

      tune=TRIALS       first tune each algorithm on each game, with this many trials
      study=NAME|FILE   games with settings of their own, as in study=suite
      jobs=N            runs at a time, if not one for each core
      target=RETURN     count the runs that reach it, and what that cost
      scale=linear      for the figures' axes, in place of log
      --config-dir DIR  a folder of your own presets
    """
    return _show(evomarl.compare(*_overrides(words)))


def tune(words: Sequence[str]) -> int:
    """evomarl tune env=A algo=B [trials=30] [seeds=5] [budget.seconds=30] [out=DIR] [SPACE ...]

    Search the algorithm's settings, write the winner as a preset, and compare it with the defaults
    on fresh seeds. The same command again goes on where it stopped.

    Without a SPACE it searches the algorithm's own. State one as sweeps:
      algo.CR=0.1,0.9  'algo.F=interval(0.1,1)'  'algo.popsize=tag(log,int(interval(16,400)))'
    It also takes jobs, target, scale and --config-dir, as compare does.
    """
    comparison = evomarl.tune(*_overrides(words))
    status = _show(comparison)
    assert comparison.preset
    print(
        f"preset  --config-dir {shlex.quote(str(comparison.folder))} algo={comparison.preset.stem}"
    )
    return status
