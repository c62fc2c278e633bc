"""One progress bar over many runs, with an estimate of the time left."""

import statistics
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

#: What a run takes besides its training, until one of its kind has shown that.
USUAL_OVERHEAD = 1.5
#: In a pipe or a log file, a line is printed at most this often.
LINE_SECONDS = 30


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 90 * 60 else f"{seconds / 3600:.1f} hours"


class Tally:
    """Runs of one kind are taken to last alike. `width` of them go at a time."""

    def __init__(self, width: int) -> None:
        self.console, self._width = Console(stderr=True), width
        self._waiting: Counter[Hashable] = Counter()
        self._guesses: dict[Hashable, float | None] = {}
        self._took: defaultdict[Hashable, list[float]] = defaultdict(list)
        self._running: dict[object, tuple[Hashable, float]] = {}
        self._announced = False
        self._began, self._printed = time.monotonic(), time.monotonic()
        self._lock = threading.RLock()  # The bar is drawn from another thread.

    def expect(self, kind: Hashable, count: int, seconds: float | None) -> None:
        """So many more are to come. `seconds` is their limit, if they have one."""
        with self._lock:
            self._waiting[kind] += count
            self._guesses[kind] = seconds and seconds + USUAL_OVERHEAD

    def expect_none(self) -> None:
        with self._lock:
            self._waiting = Counter(dict.fromkeys(self._waiting, 0))

    def start(self, token: object, kind: Hashable) -> None:
        with self._lock:
            self._waiting[kind] = max(self._waiting[kind] - 1, 0)
            self._running[token] = kind, time.monotonic()

    def finish(self, token: object) -> None:
        with self._lock:
            kind, started = self._running.pop(token)
            self._took[kind].append(time.monotonic() - started)
        if not self._is_live and time.monotonic() - self._printed > LINE_SECONDS:
            self._say(self.describe())

    def _cost(self, kind: Hashable) -> float | None:
        took = self._took.get(kind, [])
        if len(took) > 1:
            return statistics.mean(took[1:])  # The first may have compiled the game.
        others = [seconds for own in self._took.values() for seconds in own]
        return self._guesses[kind] or (statistics.mean(took or others) if others else None)

    def seconds_left(self) -> float | None:
        with self._lock:
            now, total = time.monotonic(), 0.0
            costs = {kind: self._cost(kind) for kind in self._waiting}
            for kind, cost in costs.items():
                if cost is None:
                    return None
                spent = (now - since for own, since in self._running.values() if own == kind)
                total += cost * self._waiting[kind] + sum(max(cost - own, 0) for own in spent)
            return total / self._width

    def describe(self) -> str:
        with self._lock:
            done, left = sum(map(len, self._took.values())), self.seconds_left()
            total = done + len(self._running) + self._waiting.total()
        estimate = f", about {duration(left)} left" if left else ""
        return f"{done} of {total} runs{estimate}" if total else "starting"

    def announce(self) -> None:
        """Say once how much work there is, if there is any."""
        if not self._announced and (count := self._waiting.total()):
            left, self._announced = self.seconds_left(), True
            estimate = f": about {duration(left)}, and more while new games compile" if left else ""
            self._say(f"{count} runs to go, {self._width} at a time{estimate}")

    @property
    def _is_live(self) -> bool:
        return self.console.is_terminal or self.console.is_jupyter

    def _say(self, text: str) -> None:
        self._printed = time.monotonic()
        self.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def _bar(self) -> RenderableType:
        spent, left, line = (
            time.monotonic() - self._began,
            self.seconds_left(),
            Table.grid(padding=(0, 1)),
        )
        bar = ProgressBar(spent + left if left else None, spent, width=40)
        line.add_row(bar, self.describe())
        return line

    @contextmanager
    def shown(self) -> Iterator[None]:
        live = Live(console=self.console, get_renderable=self._bar, transient=True)
        with live if self._is_live else nullcontext():
            yield
