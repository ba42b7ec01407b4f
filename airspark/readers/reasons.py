"""Why a row or a value is left out, and the counts of a file's rows. The texts are shown to the user."""

from collections.abc import Iterable

from pydantic import BaseModel

NO_VALUE = "no value"
OTHER_VARIABLE = "another variable"
OTHER_STATISTIC = "another statistic"
NOT_DATA = "not a row of data"
FLAGGED = "flagged invalid"
MISSING_CODE = "missing-value code"
IMPOSSIBLE = "impossible value"
DISAGREE = "two channels disagree"
UNLISTED_NAME = "a name that only begins as a variable's does; to read it, list it in a mapping's `names`"
FUTURE = "dated in the future"

NO_SITE = "no site"
BAD_TIME = "unreadable date or time"
BAD_ZONE = "unknown time zone"
BAD_NUMBER = "unreadable number"
UNKNOWN_UNIT = "unknown unit"
TOO_MANY_CELLS = "more cells than the header"
TOO_FEW_CELLS = "fewer cells than the header"

# One row of these puts the meaning of the others in doubt, so the file is refused.
MIXED_DATES = "a date in another order than the rest; mend the dates, or set `date_order`"
MIXED_PERIODS = "a time of day among daily values; set `period` in a mapping"
AMBIGUOUS_NUMBER = 'a number that can be read in two ways; set `decimal = "."` or `decimal = ","`'
UNKNOWN_FLAG = "a flag that may mean valid or invalid; list the `valid` ones in a mapping"
GARBLED = 'text in another encoding; save the file as UTF-8, or set `encoding` (such as "cp1252", "utf-16")'
OTHER_HEADER = "a second header, with other columns; put each table in its own file"
TOO_OLD = "a date before 1950, where a site's span must start"

ROUTINE = (NO_VALUE, OTHER_VARIABLE, OTHER_STATISTIC, FLAGGED, MISSING_CODE)
UNREADABLE = (NO_SITE, BAD_TIME, BAD_ZONE, BAD_NUMBER, UNKNOWN_UNIT, TOO_FEW_CELLS, TOO_MANY_CELLS)
FATAL = (MIXED_DATES, MIXED_PERIODS, AMBIGUOUS_NUMBER, UNKNOWN_FLAG, GARBLED, OTHER_HEADER, TOO_OLD)
REASONS = ("", *ROUTINE, UNLISTED_NAME, NOT_DATA, IMPOSSIBLE, DISAGREE, FUTURE, *UNREADABLE, *FATAL)
CODE = {reason: code for code, reason in enumerate(REASONS)}
"""Arrays hold reasons by code: 0 for none, and higher for a more serious one."""

LINES_KEPT = 5
CONFLICTS_ALLOWED = 20  # a few conflicting repeats are usual, even in a small file


class Rejection(BaseModel):
    """Whole `rows` left out for one reason, and single `values` left out of other rows."""

    rows: int = 0
    values: int = 0
    lines: list[int] = []  # the first few
    example: str = ""  # the text on the first of those
    member: str = ""  # the file in an archive, or the sheet, that they are in

    def where(self) -> str:
        lines = f"line{'s' * (len(self.lines) > 1)} {', '.join(map(str, self.lines))}"
        more = " and more" if len(self.lines) == LINES_KEPT < self.rows + self.values else ""
        return f"{self.member and self.member + ', '}{lines}{more}{self.example and f' ({self.example!r})'}"


class RowCounts(BaseModel):
    """`read` = `kept` + `duplicate` + the rows in `rejected`. Blank lines are not rows."""

    read: int = 0
    kept: int = 0
    duplicate: int = 0
    conflicting: int = 0  # of the duplicates, those with other values
    rejected: dict[str, Rejection] = {}

    @staticmethod
    def total(parts: Iterable["RowCounts"]) -> "RowCounts":
        total = RowCounts()
        for part in parts:
            total.add(part)
        return total

    def reject(self, reason: str, rejection: Rejection) -> None:
        known = self.rejected.setdefault(reason, Rejection(member=rejection.member))
        known.rows += rejection.rows
        known.values += rejection.values
        if known.member == rejection.member:
            if not known.lines or rejection.lines[0] < known.lines[0]:
                known.example = rejection.example[:80]
            known.lines = sorted({*known.lines, *rejection.lines})[:LINES_KEPT]

    def add(self, other: "RowCounts", lines_before: int = 0) -> None:
        self.read += other.read
        self.kept += other.kept
        self.duplicate += other.duplicate
        self.conflicting += other.conflicting
        for reason, rejection in other.rejected.items():
            lines = [line + lines_before for line in rejection.lines]
            self.reject(reason, rejection.model_copy(update={"lines": lines}))

    def refusal(self) -> str | None:
        """Why the file as a whole cannot be trusted, if so."""
        for reason in FATAL:
            if reason in self.rejected:
                return f"{self.rejected[reason].where()}: {reason}"
        if self.conflicting > max(CONFLICTS_ALLOWED, self.kept / 2):
            return (
                f"{self.conflicting:,} of {self.read:,} rows repeat a site and time with other values: "
                "name the column that tells them apart (hour, site or instrument) in a mapping"
            )
        if not self.kept and (future := self.rejected.get(FUTURE)) and 2 * future.rows > self.read:
            return f"{future.where()}: {FUTURE}; years must be Gregorian (a Buddhist year is 543 higher)"
        causes = [reason for reason in (*UNREADABLE, NOT_DATA) if reason in self.rejected]
        unread = {reason: self.rejected[reason].rows for reason in causes}
        footers = unread.get(NOT_DATA, 0) if self.kept else 0
        if not unread or 2 * (sum(unread.values()) - footers) <= self.read - footers:
            return None
        reason = max(unread, key=unread.__getitem__)
        mend = "; set `time_format` in a mapping" if reason in (BAD_TIME, NOT_DATA) else ""
        return f"{self.rejected[reason].where()}: {reason}, in {unread[reason]:,} of {self.read:,} rows{mend}"
