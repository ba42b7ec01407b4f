"""Calling Open-Meteo: one request at a time, within its limits, and again after a passing fault."""

import io
import json
import os
import re
from collections.abc import Callable
from http.client import HTTPException
from time import sleep
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from airspark.air.calendar import DAY, HOUR
from airspark.pipeline import clock
from airspark.pipeline.weather.products import PAST_RUNS, REANALYSIS, Request
from airspark.pipeline.weather.settings import WeatherSettings
from airspark.readers.remote import watched

KEY_VARIABLE = "OPEN_METEO_API_KEY"  # not a setting, since each model version records its config
MINUTE = 60
FREE_CALLS = {MINUTE: 600, HOUR: 5_000, DAY: 10_000}
RETRY_SECONDS = (1, 4)
TIMEOUT_SECONDS = 60
MAX_REPLY_BYTES = 100 << 20


class ServiceError(Exception):
    """The service gave no usable reply."""


class LimitError(ServiceError):
    """The calls of this hour or day are spent."""


class NotInPlanError(ServiceError):
    """The key's plan does not include the product."""


class Client:
    """`calls` has the time and cost of the last day's requests, and is added to."""

    def __init__(self, settings: WeatherSettings, calls: list[tuple[float, float]]) -> None:
        self.url, self.calls = settings.url, calls
        self.key = "" if settings.url else os.environ.get(KEY_VARIABLE, "").strip()
        self.limited = not (self.url or self.key) if settings.free_limits is None else settings.free_limits
        self._waits = list(RETRY_SECONDS)

    def address(self, request: Request) -> str:
        host = f"https://{'customer-' * bool(self.key)}{request.product.host}.open-meteo.com"
        query = request.query() | ({"apikey": self.key} if self.key else {})
        return f"{(self.url or host).rstrip('/')}{request.product.path}?{urlencode(query, safe=',')}"

    def get(self, request: Request, share: float = 1.0) -> Any:
        """The reply's JSON. The request may take the hour's and the day's calls up to this `share`."""
        while True:
            self._spend(request.cost, share)
            try:
                content = _read_json(lambda: urlopen(self.address(request), timeout=TIMEOUT_SECONDS))
                self._waits = list(RETRY_SECONDS)
                return content
            except HTTPError as error:
                if error.code == 403 and self.key and request.product in (PAST_RUNS, REANALYSIS):
                    raise NotInPlanError from None
                fault, wait = self._refusal(error)
            except (OSError, HTTPException) as error:
                fault, wait = str(getattr(error, "reason", error)), 0
            except ValueError:
                fault, wait = "its reply is not JSON", 0
            # Only a success renews the retries, so that an outage is not waited out for every product.
            if not self._waits:
                raise ServiceError(fault)
            sleep(max(wait, self._waits.pop(0)))

    def _refusal(self, error: HTTPError) -> tuple[str, int]:
        """What the service said, and the least wait before another try. Raises if that would not help."""
        try:
            reason = str(_read_json(lambda: error)["reason"])
        except (ValueError, KeyError, TypeError, OSError, HTTPException):
            reason = error.reason
        fault = f"status {error.code}, {reason.replace(self.key, '...') if self.key else reason}"[
            :200
        ].rstrip(".")
        asked = error.headers.get("Retry-After", "")
        wait = int(asked) if asked.isdecimal() else MINUTE * ("minute" in reason.lower())
        if error.code == 429 and (wait > 2 * MINUTE or re.search("hourly|daily|monthly", reason.lower())):
            raise LimitError(fault)
        if error.code < 500 and error.code != 429:
            raise ServiceError(fault)
        return fault, min(wait, 2 * MINUTE)

    def _spend(self, cost: float, share: float) -> None:
        now = clock.now().timestamp()
        self.calls[:] = [call for call in self.calls if now - DAY < call[0]]

        def is_over(span: int, limit: float) -> bool:
            return self.limited and cost + sum(spent for at, spent in self.calls if at > now - span) > limit

        for span, name in ((HOUR, "hour"), (DAY, "day")):
            if is_over(span, share * FREE_CALLS[span]):
                raise LimitError(f"the {name}'s free calls are spent")
        if is_over(MINUTE, FREE_CALLS[MINUTE]):
            sleep(min(MINUTE, self.calls[-1][0] + MINUTE - now) + 1)
        self.calls.append((clock.now().timestamp(), cost))


def _read_json(open_reply: Callable[[], Any]) -> Any:
    body = io.BytesIO()

    def read(_: object) -> None:
        with open_reply() as reply:
            while body.tell() < MAX_REPLY_BYTES and (block := reply.read1(1 << 20)):
                body.write(block)

    watched(read, body.tell, TIMEOUT_SECONDS)
    return json.loads(body.getvalue())
