"""The files of a run: written whole or not at all, and read without running anything in them."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import yaml

from evomarl.errors import StoredFileError
from evomarl.runs.configs import Config
from evomarl.runs.migrations import FORMAT, migrate

CONFIG, RESULT, PROGRESS = "config.yaml", "result.json", "progress.csv"
CHECKPOINT, POLICY, SWEEP = "checkpoint.pt", "policy.pt", "sweep.json"
EVENTS = "events.out.tfevents.evomarl"
RUN_FILES = (CONFIG, RESULT, PROGRESS, CHECKPOINT, POLICY, EVENTS)
CURVE_COLUMNS = ("episodes", "env_steps", "seconds", "return", "format")

Row = dict[str, float]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoredFileError(f"cannot write {path}: {error.strerror or error}") from error


def write_together(files: Mapping[Path, bytes | memoryview], dropping: Path | None = None) -> None:
    """Replace files so that a kill leaves each whole, and a full disk leaves all as they were.

    `dropping` is a file that the new ones make untrue. It goes once they are safely on the disk.
    """
    drafts = {path: path.with_name(f".{path.name}.part") for path in files}
    try:
        for path, draft in drafts.items():
            with writing(path), draft.open("wb") as file:
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        if dropping:
            dropping.unlink(missing_ok=True)
        for path, draft in drafts.items():
            with writing(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def require_replaceable(path: Path, mark: str) -> None:
    """A command may replace only its own earlier output, which it knows by a mark inside."""
    if path.exists() and (path.is_dir() or mark.encode() not in path.read_bytes()):
        raise StoredFileError(f"{path} exists, and is not an {mark}; pick another out=")


def output_path(asked: str | Path | None, usual: Path, mark: str) -> Path:
    if asked is None:
        return usual
    require_replaceable(Path(asked), mark)
    return Path(asked)


def config_bytes(config: Config) -> bytes:
    from omegaconf._utils import get_omega_conf_dumper

    content, dumper = {"format": FORMAT, **config}, get_omega_conf_dumper()
    return yaml.dump(content, Dumper=dumper, sort_keys=False, allow_unicode=True).encode()


def tensor_bytes(name: str, content: Mapping[str, Any]) -> memoryview:
    import torch

    buffer = io.BytesIO()
    torch.save({"format": FORMAT, "kind": name, **content}, buffer)
    return buffer.getbuffer()


def _read(path: Path, parse: Callable[[IO[bytes]], Any]) -> Any:
    try:
        with path.open("rb") as file:
            return parse(file)
    except (FileNotFoundError, NotADirectoryError):
        raise StoredFileError(f"{path} does not exist") from None
    except Exception as error:  # Each parser has its own many ways to refuse a damaged file.
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:80]}"
        raise StoredFileError(f"{path} is damaged or not an evomarl file ({reason})") from error


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against any other process. A killed holder's lock dies with it."""
        import filelock

        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise StoredFileError(f"{self.path} is in use by another run") from None
        try:
            yield
        finally:
            lock.release()

    def status(self) -> tuple[str, str]:
        """How the run stands, and why."""
        if not self.has(RESULT):
            return "unfinished", "it was killed, is running, or has not started"
        result = self.read_json(RESULT)
        return result.get("status", "unfinished"), result.get("stop_reason", "")

    def require_vacant(self) -> None:
        """Refuse a folder in which a run would overwrite more than a job's note of failure."""
        found = [name for name in (*RUN_FILES, SWEEP) if self.has(name)]
        with suppress(StoredFileError):
            if found == [RESULT] and self.read_json(RESULT).keys() == {"status", "stop_reason"}:
                return
        if CHECKPOINT in found or {CONFIG, EVENTS} <= set(found):
            raise StoredFileError(
                f"{self.path} already holds a run; resume it or pick another folder"
            )
        if found:
            raise StoredFileError(f"{self.path} already holds a {found[0]}; pick another folder")

    def write(self, files: Mapping[str, bytes | memoryview], dropping: Path | None = None) -> None:
        write_together({self.path / name: content for name, content in files.items()}, dropping)

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        self.write({name: json.dumps({"format": FORMAT, **content}, indent=2).encode() + b"\n"})

    def _upgraded(self, name: str, content: Any) -> dict[str, Any]:
        """A file's content in today's format."""
        path = self.path / name
        if not isinstance(content, dict) or type(content.get("format")) is not int:
            raise StoredFileError(f"{path} is not an evomarl file")
        if not 1 <= (version := content.pop("format")) <= FORMAT:
            known = f"format {version}, and this evomarl reads 1 to {FORMAT}"
            raise StoredFileError(f"{path} has {known}; upgrade evomarl")
        if name.endswith(".pt") and content.pop("kind", None) != name:
            raise StoredFileError(f"{path} is not an evomarl {path.stem}")
        try:
            migrate(name, content, version, self.read_config)
        except (KeyError, TypeError, AttributeError) as error:
            raise StoredFileError(
                f"{path} does not fit format {version} ({error!r:.80})"
            ) from error
        return content

    def read_config(self) -> Config:
        """As plain YAML, never resolved, except that 1e-3 is a number, as it is to Hydra."""
        return self._upgraded(CONFIG, _read(self.path / CONFIG, _parse_yaml))

    def read_json(self, name: str) -> dict[str, Any]:
        return self._upgraded(name, _read(self.path / name, json.load))

    def read_tensors(self, name: str) -> dict[str, Any]:
        import torch

        content = _read(self.path / name, lambda f: torch.load(f, "cpu", weights_only=True))
        return self._upgraded(name, content)

    def read_progress(self) -> list[Row]:
        return [self._upgraded(PROGRESS, row) for row in _read(self.path / PROGRESS, _parse_rows)]


def _parse_rows(file: IO[bytes]) -> list[dict[str, Any]]:
    reader = csv.DictReader(file.read().decode("utf-8-sig").splitlines())
    if reader.fieldnames and not set(CURVE_COLUMNS) <= set(reader.fieldnames):
        raise ValueError("its first line should name the columns, with commas between them")
    rows = [row for row in reader if any(row.values())]
    if rows and not rows[-1]["format"]:  # A kill can leave the last line half written.
        rows.pop()
    numbers = [{name: float(value or "nan") for name, value in row.items()} for row in rows]
    return [row | {"format": int(row["format"])} for row in numbers]


def _parse_yaml(file: IO[bytes]) -> Any:
    return yaml.load(file, _Loader)


class _Loader(yaml.CSafeLoader):
    pass


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def find_runs(paths: Sequence[str | os.PathLike[str]]) -> list[RunFolder]:
    """Every run in or under the given folders."""
    found: dict[Path, None] = {}
    for path in map(Path, paths):
        runs = [file.parent for file in sorted(path.rglob(CONFIG)) if file.parent.name != ".hydra"]
        if not runs:
            raise StoredFileError(f"{path} holds no run")
        found.update(dict.fromkeys(run.resolve() for run in runs))
    return [RunFolder(path) for path in found]
