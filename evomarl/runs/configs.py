"""Compose a run's config from the YAML files, and hand it over as plain values."""

import difflib
import functools
import json
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from evomarl.errors import SettingError
from evomarl.names import Factory, name_of

Config = dict[str, Any]

# A wheel carries the folder inside the package; a checkout has it beside the package.
_PACKAGED = Path(__file__).parents[1] / "conf"
CONF_DIR = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "conf"
GROUPS = ("env", "policy", "encoder", "noise", "algo")
#: In each of these groups, the setting that names something of the user's own, and its preset.
OWN = {"env": ("id", "outside"), "policy": ("_target_", "own"), "algo": ("_target_", "evotorch")}

# Runs that start in the same second must not share a folder.
OmegaConf.register_new_resolver(
    "unique", lambda: secrets.token_hex(3), use_cache=True, replace=True
)

# Hydra misses a `# @package` line that follows a byte-order mark, a `---` or another comment, and
# then silently files the preset's settings in the wrong place.
_PREAMBLE = re.compile(r"\A\ufeff?(\s*(---|%.*|#(?! *@package\b).*))*")
_read_header = ConfigSource._get_header_dict
ConfigSource._get_header_dict = staticmethod(  # type: ignore[method-assign]
    lambda config_text: _read_header(_PREAMBLE.sub("", config_text))
)


def presets(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF_DIR / group).glob("*.yaml"))


@functools.cache
def built_in_targets() -> frozenset[str]:
    texts = (path.read_text(encoding="utf-8") for path in CONF_DIR.rglob("*.yaml"))
    return frozenset(name for text in texts for name in re.findall(r"_target_: (\w\S+)", text))


def _suggest(word: str, choices: Sequence[str]) -> str:
    lowered = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), lowered, n=1)
    return f"did you mean {lowered[close[0]]}?" if close else f"choose from {', '.join(choices)}"


def _explain(error: Exception) -> str:
    text = str(error).strip()
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} must be set"
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"{group}={name} does not exist; {_suggest(name, list(error.options))}"
    if unknown := re.match(r"Could not override '([^']+)'", text):
        node = getattr(error.__cause__, "parent_node", None)
        near = f"; {_suggest(unknown[1].rpartition('.')[2], list(node))}" if node else ""
        return f"{unknown[1]} is not a setting{near}"
    return " ".join(line.strip() for line in text.splitlines() if not line.startswith("See http"))


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Report what Hydra, OmegaConf or the YAML parser refuse as one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise SettingError(_explain(error)) from error


def require_unshadowed(hydra: Any) -> None:
    """Hydra prefers our presets to a user's of the same name, without a word."""
    for source in hydra.runtime.config_sources:
        if source.schema != "file" or source.provider == "main":
            continue
        for group in GROUPS:
            for theirs in sorted(Path(source.path, group).glob("*.yaml")):
                ours = CONF_DIR / group / theirs.name
                if ours.exists() and ours.read_bytes() != theirs.read_bytes():
                    raise SettingError(
                        f"{theirs} would be ignored, since {group}={theirs.stem} is built in; give "
                        "it another name"
                    )


def merged(config: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
    """`config` with some settings changed, at any depth."""
    result = dict(config)
    for name, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(config.get(name), Mapping)
        result[name] = merged(config[name], value) if nested else value
    return result


def plain(config: DictConfig) -> Config:
    with one_line_errors():
        task = OmegaConf.masked_copy(config, [key for key in map(str, config) if key != "hydra"])
        return OmegaConf.to_container(task, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


@functools.cache
def _loader() -> ConfigLoaderImpl:
    # A loader of our own leaves Hydra's global state to the user's own Hydra application.
    setup_globals()
    return ConfigLoaderImpl(create_config_search_path(str(CONF_DIR)))


def setting_of(override: str) -> str:
    return re.split("[=@]", override.lstrip("+~ "))[0]


def implied_presets(overrides: Sequence[str]) -> list[str]:
    """The presets that go without saying, to put before these overrides."""
    typed = set(map(setting_of, overrides))
    return [
        f"{group}={preset}"
        for group, (setting, preset) in OWN.items()
        # A policy's class may take the settings of the algorithm's own network.
        if f"{group}.{setting}" in typed and group not in (*typed, "policy")
    ]


def parse(overrides: Sequence[str], loader: Any = None) -> list[Override]:
    with one_line_errors():
        return OverridesParser.create(loader or _loader()).parse_overrides(list(overrides))


def expand(overrides: Sequence[str], loader: Any = None) -> list[list[str]]:
    """The jobs of a sweep, in Hydra's order."""
    with one_line_errors():
        return BasicSweeper.split_arguments(parse(overrides, loader), None)[0]


def load(overrides: Sequence[str]) -> DictConfig:
    """With Hydra's own settings, and with those that must be set still missing."""
    with one_line_errors():
        return _loader().load_configuration(
            "config", [*implied_presets(overrides), *overrides], RunMode.RUN, from_shell=False
        )


def compose_with_folder(overrides: Sequence[str]) -> tuple[Config, Path]:
    """The config for command-line overrides, and a fresh folder name for its run."""
    config = load(overrides)
    require_unshadowed(config.hydra)
    with one_line_errors():
        return plain(config), Path(config.hydra.run.dir)


def searching(config_dir: str | os.PathLike[str] | None) -> list[str]:
    """The overrides that do what Hydra's `--config-dir` does."""
    if config_dir is None:
        return []
    if not Path(config_dir).is_dir():
        raise SettingError(f"config_dir={config_dir}: there is no such folder")
    return [f"hydra.searchpath={literal([f'file://{Path(config_dir).absolute()}'])}"]


def compose(overrides: Sequence[str]) -> Config:
    return compose_with_folder(overrides)[0]


def literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, str | Path):
        return (
            "'"
            + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), str(value))
            + "'"
        )
    return json.dumps(value.item() if hasattr(value, "item") else value)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    scalar = not isinstance(value, type) and getattr(value, "shape", None) == ()
    return scalar or isinstance(value, str | Path | int | float | None)


def as_overrides(settings: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Keyword arguments as overrides. In a group's dict, `name` picks the preset."""
    overrides = []
    for key, value in settings.items():
        name = (
            prefix.rstrip(".") if key == "name" and prefix.rstrip(".") in GROUPS else prefix + key
        )
        if isinstance(value, Mapping):
            overrides += as_overrides(value, f"{name}.")
        elif not _is_plain(value):
            how = "; pass its class, or a function that makes one" * (name in OWN)
            raise SettingError(f"{name}={value!r}: should be a name, a number or a list{how}")
        elif name in GROUPS:
            overrides.append(f"{name}={value}")
        else:
            # A misspelt name in a group is still refused, by the group's own checks.
            overrides.append(f"{'++' if '.' in name else ''}{name}={literal(value)}")
    return overrides


def with_names(settings: Mapping[str, Any]) -> tuple[Config, dict[str, Factory]]:
    """Keyword arguments with a name in place of each class or function, and those by group."""
    from torch.nn import Module

    named, factories = dict(settings), {}
    for group in OWN.keys() & settings.keys():
        (setting, preset), node = OWN[group], settings[group]
        node = node if isinstance(node, Mapping) else {setting: node}
        if callable(factory := node.get(setting)) and not isinstance(factory, Module):
            unimplied = {"name": preset} if group == "policy" else {}
            named[group] = {**unimplied, **node, setting: name_of(factory)}
            factories[group] = factory
    return named, factories


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted names."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
