"""The package's tables of facts, which are TOML files beside the code that uses them."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any


def read_data(path: str) -> dict[str, Any]:
    """By its path in the package, which on an executor may be a zip."""
    return tomllib.loads((resources.files("airspark") / path).read_text(encoding="utf-8"))


@cache
def names_in(folder: str) -> list[str]:
    """Of the folder's TOML files, in order and without their suffix."""
    names = (entry.name for entry in (resources.files("airspark") / folder).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))
