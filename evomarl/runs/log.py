"""progress.csv and TensorBoard, which show the same rows."""

import csv
import io
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from evomarl.configs import flatten
from evomarl.runs.folder import FORMAT, PROGRESS, Row, RunFolder, write_whole, writing

EVENTS = "events.out.tfevents.evomarl"
FLUSH_SECONDS = 1.0


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _records(events: Iterable[Event]) -> bytes:
    buffer = io.BytesIO()
    writer = RecordWriter(buffer)
    for event in events:
        writer.write(event.SerializeToString())
    return buffer.getvalue()


def _scalars(step: float, values: Mapping[str, float]) -> Event:
    entries = [Summary.Value(tag=k, simple_value=v) for k, v in values.items() if math.isfinite(v)]
    return Event(wall_time=time.time(), step=int(step), summary=Summary(value=entries))


def _events(row: Row) -> list[Event]:
    """Every figure against episodes, and the return also against steps and milliseconds."""
    return [
        _scalars(
            row["episodes"], {name: value for name, value in row.items() if name != "episodes"}
        ),
        _scalars(row["env_steps"], {"return/by_env_steps": row["return"]}),
        _scalars(1000 * row["seconds"], {"return/by_milliseconds": row["return"]}),
    ]


class Log:
    """Starts both files afresh from `rows`, so a resumed run has no doubled or missing ones."""

    def __init__(self, folder: RunFolder, config: Mapping[str, Any], rows: Sequence[Row]) -> None:
        self._path = folder.path
        self._pending, self._has_header, self._flushed = list(rows), False, time.monotonic()
        settings = {
            name: value if isinstance(value, bool | int | float | str) else str(value)
            for name, value in flatten(config).items()
            if not name.endswith("_target_")
        }
        summary = hparams.hparams_pb(settings)
        opening = [Event(file_version="brain.Event:2"), Event(summary=summary)]
        write_whole(self._path / EVENTS, _records(opening))
        write_whole(self._path / PROGRESS, b"")
        self.flush()

    def add(self, row: Row) -> None:
        self._pending.append(row)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        rows, self._pending, self._flushed = self._pending, [], time.monotonic()
        lines: list[list[Any]] = [[*row.values(), FORMAT] for row in rows]
        if rows and not self._has_header:
            lines.insert(0, [*rows[0], "format"])
            self._has_header = True
        events = _records(event for row in rows for event in _events(row))
        for name, content in ((PROGRESS, _csv_lines(lines)), (EVENTS, events)):
            with writing(self._path / name), (self._path / name).open("ab") as file:
                file.write(content)
