"""Which inputs moved a forecast most, in a forecaster's words."""

import re
import tomllib
from collections.abc import Callable
from importlib import resources

import numpy as np

from airspark.air.standards import POLLUTANTS
from airspark.air.units import EXTRA
from airspark.models.examples import NamedInputs

Holidays = tuple[np.ndarray, np.ndarray]  # each row's occasion, and its effect

_WORDS = tomllib.loads((resources.files(__package__) / "reasons.toml").read_text("utf-8"))
SUBJECTS, WEATHER, _TOLD_AS = _WORDS["subjects"], _WORDS["weather"], _WORDS["told_as"]
_SHOWN = 3
_OF_READINGS = ("today", "hours", "pollutants")  # which a stale site lacks
_UNUSUAL = 2  # standard deviations from the level's mean in training
_SMALLEST = 0.02  # in level; about 4% of a usual concentration


def reasons(
    predict: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    inputs: NamedInputs,
    lift: np.ndarray,
    is_stale: np.ndarray | bool = False,
    holiday: Holidays | None = None,
) -> np.ndarray:
    """Set each subject's inputs to their means in turn, and name those that change the forecast most.

    Today's level also adds `lift`, through the anchor. It moves every forecast, so it is named only when it
    is unusual.
    """
    names = inputs.names.tolist()
    subject_of = list(map(_subject, names))
    others = (each for each in subject_of if each != ("age", False))
    subjects = list(dict.fromkeys([("today", False), *others]))
    whole, effects = predict(x), np.zeros((len(x), len(subjects)), np.float32)
    words = np.empty(effects.shape, object)
    for number, subject in enumerate(subjects):
        own = np.array([each == subject for each in subject_of])
        effects[:, number] = whole - predict(x * ~own)
        if number:
            words[:, number] = SUBJECTS.get(subject[0]) or _weather(*subject, x[:, own], inputs.take(own))
    level = x[:, inputs.names == "today/level"].sum(axis=1)
    words[:, 0] = np.where(level > 0, "an unusually high level", "an unusually low level")
    effects[:, 0] = np.where(np.abs(level) > _UNUSUAL, effects[:, 0] + lift, 0)
    effects[np.outer(is_stale, [subject in _OF_READINGS for subject, _ in subjects]) & (effects != 0)] = 0
    if holiday:
        words, effects = np.column_stack([words, holiday[0]]), np.column_stack([effects, holiday[1]])
    largest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :_SHOWN]
    moves, said = (np.take_along_axis(each, largest, axis=1) for each in (effects, words))
    said = said + np.array([" (down); ", " (up); "], object)[(moves > 0).astype(int)]
    return np.array(["".join(row)[:-2] for row in np.where(np.abs(moves) < _SMALLEST, "", said)], object)


def _subject(name: str) -> tuple[str, bool]:
    """A key of SUBJECTS, a user's variable or a kind of weather, and whether it is forecast."""
    group, variable = name.split("/")[0], _variable(name)
    if group == "extra":
        return EXTRA + variable, False
    if group in (*SUBJECTS, "today", "age"):
        return group, False
    return ("chemistry" if variable in POLLUTANTS else _TOLD_AS.get(variable, variable)), "outlook" in group


def _variable(name: str) -> str:
    return re.split("[ :]", name.split("/", 1)[1])[0]


def _weather(kind: str, forecast: bool, x: np.ndarray, inputs: NamedInputs) -> np.ndarray:
    """Each row's words for a kind of weather or a user's variable, whose first input is its day's mean."""
    variables = [_variable(name) for name in inputs.names]
    if kind == "wind":
        values = x * inputs.scaler.spread + inputs.scaler.centre
        west, south = (
            values[:, variables.index(name)] if name in variables else np.zeros(len(x))
            for name in ("west_wind", "south_wind")
        )
        choices = [f"{bearing} wind" for bearing in _WORDS["winds"]]
        chosen = np.rint(np.arctan2(-west, -south) / (np.pi / 4))
    else:
        other = kind.removeprefix(EXTRA).replace("_", " ")
        choices, chosen = WEATHER.get(kind, [f"low {other}", f"high {other}"]), x[:, 0] > 0
    words = np.array(choices, object)[chosen.astype(int)]
    return words if forecast else words + " lately"
