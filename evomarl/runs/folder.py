"""The files of a run: written whole or not at all, and read without running anything in them."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import yaml

from evomarl.configs import Config
from evomarl.errors import StoredFileError

#: The version of every stored format. Raise it with a migration in `_check_format`, and add a
#: folder of the new version to tests/stored.
FORMAT = 1

CONFIG, RESULT, PROGRESS = "config.yaml", "result.json", "progress.csv"
CHECKPOINT, POLICY, SWEEP = "checkpoint.pt", "policy.pt", "sweep.json"

Row = dict[str, float]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoredFileError(f"cannot write {path}: {error.strerror or error}") from error


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Replace a file so that a kill or a full disk leaves the old one as it was."""
    draft = path.with_name(f".{path.name}.part")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _check_format(path: Path, content: Any) -> dict[str, Any]:
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise StoredFileError(f"{path} is not an evomarl file")
    if content["format"] > FORMAT:
        version = f"format {content['format']}, and this evomarl reads up to {FORMAT}"
        raise StoredFileError(f"{path} has {version}; upgrade evomarl")
    return {key: value for key, value in content.items() if key != "format"}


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

    def write_config(self, config: Config) -> None:
        from omegaconf._utils import get_omega_conf_dumper

        content = {"format": FORMAT, **config}
        text = yaml.dump(
            content, Dumper=get_omega_conf_dumper(), sort_keys=False, allow_unicode=True
        )
        write_whole(self.path / CONFIG, text.encode())

    def read_config(self) -> Config:
        """As plain YAML, never resolved, except that 1e-3 is a number, as it is to Hydra."""
        return _check_format(self.path / CONFIG, _read(self.path / CONFIG, _parse_yaml))

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        write_whole(
            self.path / name, json.dumps({"format": FORMAT, **content}, indent=2).encode() + b"\n"
        )

    def read_json(self, name: str) -> dict[str, Any]:
        return _check_format(self.path / name, _read(self.path / name, json.load))

    def write_tensors(self, name: str, content: Mapping[str, Any]) -> None:
        import torch

        buffer = io.BytesIO()
        torch.save({"format": FORMAT, "kind": name, **content}, buffer)
        write_whole(self.path / name, buffer.getbuffer())

    def read_tensors(self, name: str, device: Any = "cpu") -> dict[str, Any]:
        import torch

        path = self.path / name
        content = _check_format(
            path, _read(path, lambda f: torch.load(f, device, weights_only=True))
        )
        if content.pop("kind", None) != name:
            raise StoredFileError(f"{path} is not an evomarl {Path(name).stem}")
        return content

    def read_progress(self) -> list[Row]:
        def parse(file: IO[bytes]) -> list[Row]:
            lines = file.read().decode("utf-8-sig").splitlines(keepends=True)
            # A kill can leave the last line half written, and then it lacks its last column.
            rows = [row for row in csv.DictReader(lines) if row.get("format")]
            return [{name: float(value) for name, value in row.items()} for row in rows]

        rows: list[Row] = _read(self.path / PROGRESS, parse)
        return [
            _check_format(self.path / PROGRESS, {**r, "format": int(r["format"])}) for r in rows
        ]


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
