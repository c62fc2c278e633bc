"""How few episodes a noise handler needs to match the best fixed count with independent seeds.

It reads the runs of `make study NAME=noise`.
"""

import math
from pathlib import Path

import numpy as np

from evomarl.analysis.groups import group_by, read_runs
from evomarl.analysis.statistics import on_grid
from evomarl.runs.budget import meets

SHARES = np.arange(1, 201) / 200


def median_curve(runs):
    """The median over seeds at each half percent of the budget.

    A seed's curves all use the same evaluation episodes, so handlers are compared in pairs.
    """
    grid = SHARES * runs[0].settings["budget.episodes"]
    grid[-1] = math.inf  # A run's last row may lie just past its budget.
    curves = [on_grid(run.curve["episodes"], run.curve["return"], grid) for run in runs]
    return np.median(np.nan_to_num(curves, nan=-math.inf), axis=0)


def share_of_budget(curve, level):
    return next(iter(SHARES[meets(curve, level)]), math.inf)


def tabulate(everything):
    yield (
        "\n| algo | game | best fixed count | its median | shared seeds alone | auto |\n"
        + "| --- " * 6
        + "|"
    )
    for algo, own in group_by(everything, ["algo.name"]).items():
        shares = []
        for game, runs in group_by(own, ["env.name"]).items():
            groups = group_by(runs, ["noise.name", "noise.share", "noise.episodes"])
            curves = {name: median_curve(group) for name, group in groups.items()}
            fixed = {name: curve[-1] for name, curve in curves.items() if "share=none" in name}
            best = max(fixed, key=fixed.get)
            reach = {name: share_of_budget(curve, fixed[best]) for name, curve in curves.items()}
            shared = min(
                share
                for name, share in reach.items()
                if "noise=fixed" in name and name not in fixed
            )
            shares.append(
                (shared, next(share for name, share in reach.items() if "noise=auto" in name))
            )
            count = best.rpartition("=")[2]
            yield (
                f"| {algo} | {game} | {count} | {fixed[best]:.2f} | {shares[-1][0]:.2f} | "
                f"{shares[-1][1]:.2f} |"
            )
        yield "| {} | geometric mean | | | {:.2f} | {:.2f} |".format(
            algo, *np.exp(np.log(shares).mean(axis=0))
        )


if __name__ == "__main__":
    print(*tabulate(read_runs([Path("outputs/studies/noise")])), sep="\n")
