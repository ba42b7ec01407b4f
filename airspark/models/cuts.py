"""The chances at which an alert is raised, and at which each category is warned of."""

import numpy as np

USUAL_CUT, HIGHEST_CUT = 0.35, 0.4
_EPISODE_CUT, _RARE_SHARE = 0.2, 0.1
_CUT_RANGE = (0.15, 0.5)
_ALERTS_PER_EVENT = 1.1
_WARNINGS_PER_EVENT = 1.2  # on the next day
_RISE_A_DAY, _HIGHEST_LATER_CUT = 0.04, 0.45
_FEWEST_ALERTS_PER_EVENT = 0.7  # under this, the event's cut is lowered, and the milder categories' with it
_MOST_WARNINGS_PER_EVENT = 1.45  # of those milder categories, on the next day
_LONG_RECORD = 365
_LOWEST_CUTS = (180, _LONG_RECORD), (USUAL_CUT, 0.3)  # by the days of the record
_FEWEST_EVENTS, _FEWEST_RARE_EVENTS = 30, 10


def alert_cut(probability: np.ndarray, events: np.ndarray, days: np.ndarray) -> float:
    """The decision threshold that gives slightly more alerts than events, in whole per cent.

    The critical success index is flat near its best, and a lower cut would buy little with many false
    alarms. With events on hardly any dates the cut stays near the usual one.
    """
    alerts = min(round(_ALERTS_PER_EVENT * events.sum()), len(events) - 1)
    if alerts < 1:
        return USUAL_CUT
    matched = np.clip(np.partition(probability, -alerts)[-alerts], *_CUT_RANGE)
    dates = len(np.unique(days[events]))
    return round(float(USUAL_CUT + (matched - USUAL_CUT) * dates / (dates + 2)), 2)


def cuts(chances: np.ndarray, events: np.ndarray, days: np.ndarray, is_category: bool) -> list[float]:
    """From `[rows, levels]`: the event's cut, then the categories'. An event that `is_category` has theirs.

    A worse category's may not be lower than a milder one's, so all share the lowest that over-warns of none.
    """
    record, counts = len(np.unique(days)), events.sum(axis=0)
    cut = max(np.interp(record, *_LOWEST_CUTS), _lowest_cut(chances[:, 1:], counts[1:], _WARNINGS_PER_EVENT))
    shared, own = round(float(min(cut, HIGHEST_CUT)), 2), alert_cut(chances[:, 0], events[:, 0], days)
    if not is_category:
        return [own, *[shared] * (len(counts) - 1)]

    # A rare event's chance seldom reaches the shared cut, so it would hardly ever be warned of.
    is_known = record >= _LONG_RECORD and counts[0] >= _FEWEST_RARE_EVENTS
    if not is_known or (chances[:, 0] >= shared).sum() >= _FEWEST_ALERTS_PER_EVENT * counts[0]:
        return [shared] * len(counts)
    milder = counts > counts[0]
    lowered = max(own, round(_lowest_cut(chances[:, milder], counts[milder], _MOST_WARNINGS_PER_EVENT), 2))
    return [min(lowered, shared) if count >= counts[0] else shared for count in counts]


def later_cuts(next_day: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """`[horizons, cuts]`. Later days are vaguer, so the same cut would over-warn of a common category."""
    rise = _RISE_A_DAY * np.maximum(horizons - 1, 0)[:, None]
    return np.minimum(next_day + rise, _HIGHEST_LATER_CUT).round(2)


def episode_level(levels: np.ndarray, events: np.ndarray) -> float:
    """Where an episode starts: the lowest of the rare levels, from the event's upwards."""
    is_rare = (events.mean(axis=0) < _RARE_SHARE) & (levels >= levels[0])
    return float(levels[is_rare].min(initial=levels.max()))


def in_episodes(usual: np.ndarray, levels: np.ndarray, today: np.ndarray, start: float) -> np.ndarray:
    """The `usual` cuts, `[rows, levels]`, lowered for the levels that a site in an episode has reached.

    A rare level's chance seldom reaches the usual cut, so its warning would be lifted too soon.
    """
    is_reached = today[:, None] >= np.maximum(levels, start)
    return np.where(is_reached, np.minimum(usual, _EPISODE_CUT), usual)


def _lowest_cut(chances: np.ndarray, counts: np.ndarray, warnings_per_event: float) -> float:
    """The lowest at which no category with enough events gets more than so many warnings."""
    cut = 0.0
    for chance, count in zip(chances.T, counts, strict=True):
        if count >= _FEWEST_EVENTS:
            cut = max(cut, float(np.quantile(chance, max(0, 1 - warnings_per_event * count / len(chance)))))
    return cut
