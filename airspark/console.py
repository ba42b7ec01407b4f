"""Progress and notices, on stderr so that stdout holds only data."""

import io
import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from airspark.urls import without_secrets

_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

logger = logging.getLogger("airspark")
logger.addHandler(logging.NullHandler())


def notice(text: str, level: int = logging.INFO) -> None:
    """Show a line to the user, and pass it to the `airspark` logger."""
    _stderr.print(text := without_secrets(text))
    logger.log(level, text)


def warn(text: str) -> None:
    """A notice that whoever uses the results needs too. Within a job it is published with them."""
    notice(text, logging.WARNING)


def log_crash(what: str, error: BaseException) -> None:
    """Log a traceback. It is passed as text, so that no handler sees a URL's secrets."""
    logger.error(without_secrets(f"{what}\n{''.join(traceback.format_exception(error))}"))


@contextmanager
def recording(warnings: list[str]) -> Iterator[io.StringIO]:
    """Collect the lines that are logged within the block, and add those that `warn` to `warnings`."""

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING and record.getMessage() not in warnings:
            warnings.append(record.getMessage())
        return True

    handler, level = logging.StreamHandler(io.StringIO()), logger.level
    handler.addFilter(collect)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logger.addHandler(handler)
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    try:
        yield handler.stream
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def named(names: Sequence[str], most: int = 10) -> str:
    """The first few `names` for a notice, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@contextmanager
def progress(label: str, count: Callable[[], tuple[int, int]]) -> Iterator[None]:
    """Show a bar fed by `count` (done, total) on a terminal, and one line in a log."""
    if not (label and _stderr.is_terminal):
        if label:
            notice(f"{label}...")
        yield
        return
    logger.info("%s...", label)
    finished = Event()
    columns = TextColumn("{task.description:<22}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=_stderr, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)

        def poll() -> None:
            while not finished.wait(0.2):
                done, total = count()
                # One short of full: a finished stage may be followed by another.
                bar.update(task, completed=done, total=total + 1 if total else None)

        poller = Thread(target=poll, daemon=True)
        poller.start()
        try:
            yield
        finally:
            finished.set()
            poller.join()
        bar.update(task, completed=1, total=1)
