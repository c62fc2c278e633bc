"""What all of a report's figures share: their look, each algorithm's colour, and their files."""

import io
import itertools
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib
from joblib.externals import loky
from matplotlib.figure import Figure

#: The width of a two-column page, in inches.
WIDTH = 7.2
STYLE: Any = {
    "text.parse_math": False,  # Settings are the user's text, and a dollar in one is no formula.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "font.size": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "evomarl",
}
#: Evolution is warm and gradient learning cool. Colour-blind readers can tell the first six apart.
COLOURS = {
    "de": "#D55E00",
    "es": "#E69F00",
    "mappo": "#0072B2",
    "vdn": "#009E73",
    "cmaes": "#CC79A7",
    "ippo": "#56B4E9",
    "qd": "#882255",
    "modde": "#8C510A",
    "qmix": "#332288",
    "random": "#777777",
}
SPARES = ("#6A3D9A", "#999933", "#17BECF", "#E7298A", "#1B5E20", "#B2182B", "#000000", "#A6761D")
MANY_FIGURES = 8
_METADATA = {"png": "Software", "pdf": "Creator", "svg": "Creator"}


def colours(names: Iterable[str]) -> dict[str, str]:
    """An algorithm has the same colour in every report. Its variants get spare ones."""
    names = sorted(set(names))
    chosen = {name: COLOURS[name] for name in names if name in COLOURS}
    for name in names:
        own = COLOURS.get(name.partition(",")[0].removesuffix("_tuned"))
        if own and own not in chosen.values():
            chosen[name] = own
    unused = [own for own in COLOURS.values() if own not in chosen.values()]
    spares = itertools.cycle([*SPARES, *unused])
    return {name: chosen.get(name) or next(spares) for name in names}


@matplotlib.rc_context(STYLE)
def _files(figure: Figure, mark: str) -> dict[str, bytes]:
    """By their extensions."""
    saved = {}
    for extension, key in _METADATA.items():
        buffer = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # A name's letter may be in no font.
            figure.savefig(buffer, format=extension, dpi=160, metadata={key: mark})
        figure.set_layout_engine("none")  # Laying out takes most of the time, so do it once.
        saved[extension] = buffer.getvalue()
    return saved


@contextmanager
def saving(figures: Collection[Figure], mark: str) -> Iterator[Iterator[dict[str, bytes]]]:
    """Each figure's files. Another process makes those of many, while this one does other work."""
    save = partial(_files, mark=mark)
    if len(figures) < MANY_FIGURES:
        yield map(save, figures)
        return
    with loky.ProcessPoolExecutor(1) as helper:
        yield helper.map(save, figures)
