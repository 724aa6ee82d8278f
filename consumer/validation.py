"""Validating settings as people write them, and saying what is wrong with the rest."""

import re
from collections.abc import Iterator
from copy import deepcopy
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ValidationError

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.moments import parse_duration

Model = TypeVar("Model", bound=BaseModel)
KeyPath = tuple[str, ...]  # `*` stands for a key of the user's choice, `[]` for a list's items

# Under a table of names, such as [topology], `redis` or `profile` may well be a service. With a
# value like this, it is the setting instead.
_SETTING_VALUES = {
    "redis": r"\w+://",
    "prometheus": r"https?://",
    "listen": r"(.*:)?\d+$",
    "profile": r"(default|paper)$",
}


def shaped(pattern: str, expected: str) -> AfterValidator:
    """For a text that must match a pattern. The message says so in words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


Url = Annotated[str, shaped(r"https?://[^/].*", "an address that begins with http:// or https://")]


def validate(model: type[Model], data: dict[str, Any]) -> Model:
    """Raises `BlamerankError`, which names keys and never a value, as that may be a secret."""
    paths, data = list(_key_paths(model)), deepcopy(data)
    if strays := list(_strays(data, paths)):
        raise BlamerankError("; ".join(strays))
    while True:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            problems = error.errors()
        # One repair can uncover the next: a table becomes a list, and only then is looked into.
        if not any(_repair(data, problem) for problem in problems):
            raise BlamerankError("; ".join(_explain(problem, paths) for problem in problems))


def _repair(data: Any, problem: Any) -> bool:
    """Rewrite a value whose meaning is plain, and return whether that was done."""
    *parents, key = problem["loc"] or [None]
    try:
        for parent in parents:
            data = data[parent]
        value = data[key]
    except (LookupError, TypeError):
        return False
    if not isinstance(data, dict | list):
        return False
    kind = problem["type"]
    if kind == "string_type" and type(value) is int:
        data[key] = str(value)
    elif kind == "string_type" and isinstance(value, bool) and "labels" in parents:
        data[key] = str(value).lower()
    elif kind == "tuple_type" and isinstance(value, str | int | dict):
        data[key] = [value]
    elif kind in ("int_parsing", "float_parsing") and str(key).endswith("_s"):
        if (seconds := parse_duration(str(value))) is None:
            return False
        data[key] = seconds
    else:
        return False
    return True


def _strays(data: Any, paths: list[KeyPath], at: KeyPath = ()) -> Iterator[str]:
    """Top-level settings written under a table that takes any key, and so would take them."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if isinstance(value, dict):
            yield from _strays(value, paths, (*at, key))
        elif (key,) in paths and _takes_any_key(at, paths) and _is_setting(key, value):
            yield _misplaced(".".join((*at, key)), [(key,)])


def _takes_any_key(at: KeyPath, paths: list[KeyPath]) -> bool:
    return any(
        path[-1] == "*"
        and len(path) == len(at) + 1
        and all(part in ("*", key) for part, key in zip(path, at, strict=False))
        for path in paths
    )


def _is_setting(key: str, value: Any) -> bool:
    if "_" in key or key in ("token", "prefix") or isinstance(value, int | float):
        return True
    shape = _SETTING_VALUES.get(key)
    return bool(shape and isinstance(value, str) and re.match(shape, value))


def _explain(problem: Any, paths: list[KeyPath]) -> str:
    where = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])[1:]
    if problem["type"] == "missing":
        return f"missing setting {where}"
    if problem["type"] != "extra_forbidden":
        return f"bad setting {where}: {problem['msg'].removeprefix('Value error, ')}"
    key = str(problem["loc"][-1])
    if homes := [path for path in paths if path[-1] == key and "*" not in path]:
        return _misplaced(where, homes)
    table = [part for part in problem["loc"][:-1] if isinstance(part, str)][-1:]
    siblings = {p[-1] for p in paths if [part for part in p[:-1] if part != "[]"][-1:] == table}
    for known in (siblings, {path[-1] for path in paths}):
        for meant in get_close_matches(key, sorted(known - {key}), 1):
            return f"unknown setting {where}; did you mean {meant}?"
    return f"unknown setting {where}"


def _misplaced(where: str, homes: list[KeyPath]) -> str:
    if any(len(home) == 1 for home in homes):
        return (
            f"misplaced setting {where}: move {homes[0][-1]} above the tables, to the top of the"
            " file. In TOML, a key belongs to the last [table] before it"
        )
    names = [".".join(part for part in home[:-1] if part != "[]") for home in homes]
    tables = [f"[[{n}]]" if h[-2] == "[]" else f"[{n}]" for n, h in zip(names, homes, strict=True)]
    return f"misplaced setting {where}: move it under {' or '.join(tables)}"


def _key_paths(annotation: Any, at: KeyPath = ()) -> Iterator[KeyPath]:
    """Every key that the settings have, with the tables that it stands in."""
    if get_origin(annotation) is None and isinstance(annotation, type):
        fields = annotation.model_fields if issubclass(annotation, BaseModel) else {}
        for name, field in fields.items():
            yield (*at, name)
            yield from _key_paths(field.annotation, (*at, name))
    elif get_origin(annotation) is dict:
        yield (*at, "*")
        yield from _key_paths(get_args(annotation)[1], (*at, "*"))
    else:
        inner = (*at, "[]") if get_origin(annotation) is tuple else at
        for argument in get_args(annotation):
            yield from _key_paths(argument, inner)
