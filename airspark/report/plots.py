"""Plots as inline SVG, which needs no script and prints sharply."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from airspark.report import words

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#888888")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 460, 240, 52, 444, 10, 200


class Swatch(NamedTuple):
    label: str
    colour: str


class _Axis(NamedTuple):
    place: Callable[[Any], Any]
    ticks: list[tuple[float, str]]


def lines(frame: pd.DataFrame, x: str, y: str, by: str | None = None, title: str = "") -> Markup:
    """`y` against `x` (numbers or dates), a line per value of `by`. The column names label the axes."""
    drawn = frame[np.isfinite(frame[y].astype(float))]
    if drawn.empty:
        return Markup()
    dated = pd.api.types.is_datetime64_any_dtype(frame[x])
    across = _date_axis(drawn[x]) if dated else _axis(drawn[x], _LEFT, _RIGHT)
    up = _axis(drawn[y], _BOTTOM, _TOP)
    marks, legend = [_frame(across, up, "" if dated else x, y)], []
    for number, (name, line) in enumerate(frame.groupby(by, sort=False) if by else [("", frame)]):
        colour, line = PALETTE[number % len(PALETTE)], line.sort_values(x)
        marks.append(_line(across.place(line[x]), up.place(line[y].astype(float)), colour))
        legend.append(Swatch(str(name), colour))
    return figure(title, marks, legend=legend if by else [])


def bars(
    frame: pd.DataFrame, label: str, value: str, interval: tuple[str, str] | None = None, title: str = ""
) -> Markup:
    """A horizontal bar per row. `interval` names the columns that hold its whisker's ends."""
    frame = frame[np.isfinite(frame[value].astype(float))]
    if frame.empty:
        return Markup()
    ends = frame[[value, *(interval or ())]].to_numpy(float)
    across, bottom = _axis(np.append(ends, 0), 20, _RIGHT), 34 * len(frame) + 4
    marks, zero = [_frame(across, None, value, "", bottom)], across.place(0)
    for row, (name, (length, *whisker)) in enumerate(zip(frame[label], ends, strict=True)):
        top, end = 34 * row + 18, across.place(length)
        marks.append(text(20, top - 4, f"{name}: {words.number(length)}", "start", "label"))
        box = {"x": min(zero, end), "y": top, "width": abs(end - zero), "height": 12}
        marks.append(element("rect", fill=PALETTE[5], **box))
        if whisker:
            marks.append(_line(across.place(np.array(whisker)), np.full(2, top + 6), "#222"))
    return figure(title, marks, size=(_WIDTH, bottom + 40))


def reliability_diagram(bins: pd.DataFrame, title: str = "Reliability of the chance") -> Markup:
    """`bins` has probability, frequency and n. A dot's area grows with its number of forecasts."""
    across, up = (_axis([0, 100], *ends) for ends in ((_LEFT, _RIGHT), (_BOTTOM, _TOP)))
    marks = [
        _frame(across, up, "forecast chance (%)", "events seen (%)"),
        element("path", d=f"M{_LEFT} {_BOTTOM}L{_RIGHT} {_TOP}", stroke="#888", stroke_dasharray="4 4"),
    ]
    for row in bins.itertuples():
        note = f"{words.count(row.n, 'forecast')} near {row.probability:.0%}: {row.frequency:.0%} came true"
        centre = {"cx": across.place(100 * row.probability), "cy": up.place(100 * row.frequency)}
        radius = 2.5 + 7 * math.sqrt(row.n / bins["n"].max())
        marks.append(element("circle", element("title", note), r=radius, fill=PALETTE[0], **centre))
    return figure(title, marks, legend=[Swatch("larger dots hold more forecasts", PALETTE[0])])


def calendar(days: pd.DataFrame, title: str, legend: Sequence[Swatch]) -> Markup:
    """A column per week. `days` has date, colour and note; days between its rows stay blank."""
    monday = days["date"].min() - pd.Timedelta(days=days["date"].min().weekday())
    marks = [text(26, 28 + 16 * row, name, "end") for row, name in ((0, "Mon"), (2, "Wed"), (4, "Fri"))]
    for month in pd.date_range(monday, days["date"].max(), freq="MS"):
        name = f"{month:%b %Y}" if month.month == 1 else f"{month:%b}"
        marks.append(text(32 + 16 * ((month - monday).days // 7), 11, name, "start"))
    cell = Markup('<rect x="{}" y="{}" width="14" height="14" rx="2" fill="{}"><title>{}: {}</title></rect>')
    for row in days.itertuples():
        week, weekday = divmod((row.date - monday).days, 7)
        marks.append(cell.format(32 + 16 * week, 17 + 16 * weekday, row.colour, row.date.date(), row.note))
    width = 32 + 16 * ((days["date"].max() - monday).days // 7 + 4)
    return figure(title, marks, size=(width, 130), legend=legend, kind="calendar")


def figure(
    title: str,
    marks: Iterable[Markup],
    size: tuple[int, int] = (_WIDTH, _HEIGHT),
    legend: Sequence[Swatch] = (),
    kind: str = "plot",
) -> Markup:
    box = f"0 0 {size[0]} {size[1]}"
    svg = element("svg", Markup().join(marks), viewBox=box, role="img", aria_label=title)
    key = Markup('<span><i style="background:{0.colour}"></i>{0.label}</span>')
    keys = Markup().join(map(key.format, legend))
    parts = element("figcaption", title) + element("div", svg) + element("p", keys, class_="legend")
    return element("figure", parts, class_=kind, style=f"--width:{size[0]}px")


def element(name: str, content: str = "", **attributes: Any) -> Markup:
    pairs = Markup()
    for key, value in attributes.items():
        shown = round(value, 1) if isinstance(value, float) else value
        pairs += Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), shown)
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, content)


def text(x: float, y: float, content: str, anchor: str = "middle", kind: str = "tick") -> Markup:
    return element("text", content, x=x, y=y, text_anchor=anchor, class_=kind)


def _axis(values: Any, start: float, end: float) -> _Axis:
    """A linear axis over `values`, widened to round ticks."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    rough = ((high - low) or abs(high) or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    if np.issubdtype(np.asarray(values).dtype, np.integer):
        step = max(step, 1)
    first = math.floor(low / step)
    ticks = step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)

    def place(value: Any) -> Any:
        return start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0])

    return _Axis(place, [(place(tick), f"{tick:,.6g}") for tick in ticks])


def _date_axis(dates: pd.Series) -> _Axis:
    first, span = dates.min(), max((dates.max() - dates.min()).days, 1)

    def place(when: Any) -> Any:
        return _LEFT + (_RIGHT - _LEFT) * ((when - first) / pd.Timedelta(days=span))

    if span > 120:
        months = pd.date_range(first, dates.max(), freq="MS")
        return _Axis(place, [(place(m), f"{m:%b %Y}") for m in months[:: math.ceil(len(months) / 5)]])
    days = pd.date_range(first, dates.max(), freq=f"{math.ceil(span / 5)}D")
    return _Axis(place, [(place(day), f"{day.day} {day:%b}") for day in days])


def _frame(across: _Axis, up: _Axis | None, x_label: str, y_label: str, bottom: int = _BOTTOM) -> Markup:
    marks = [text(x, bottom + 16, label) for x, label in across.ticks]
    marks += [element("path", d=f"M{x:.1f} {bottom}v4", stroke="#888") for x, _ in across.ticks]
    left, levels = (_LEFT, up.ticks) if up else (across.ticks[0][0], [(bottom, "")])
    for y, label in levels:
        marks.append(element("path", d=f"M{left} {y:.1f}H{_RIGHT}", class_="grid"))
        marks.append(text(_LEFT - 6, y + 4, label, "end"))
    marks.append(text((_LEFT + _RIGHT) / 2, bottom + 34, x_label))
    marks.append(element("g", text(-(_TOP + bottom) / 2, 10, y_label), transform="rotate(-90)"))
    return Markup().join(marks)


def _line(xs: Iterable[float], ys: Iterable[float], colour: str) -> Markup:
    """A gap breaks the line. A piece starts with a zero-length stroke, so that a lone point shows."""
    path, joined = [], False
    for x, y in zip(xs, ys, strict=True):
        if math.isfinite(y):
            path.append(f"L{x:.1f} {y:.1f}" if joined else f"M{x:.1f} {y:.1f}h0")
        joined = math.isfinite(y)
    return element("path", d="".join(path), stroke=colour, class_="line")
