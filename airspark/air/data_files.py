"""The package's tables of facts, which are TOML files beside the code that uses them."""

import tomllib
from importlib import resources
from typing import Any


def read_data(path: str) -> dict[str, Any]:
    """By its path in the package, which on an executor may be a zip."""
    return tomllib.loads((resources.files("airspark") / path).read_text(encoding="utf-8"))
