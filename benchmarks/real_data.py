"""Where the real monitoring files are."""

import os


def data(*parts: str) -> str:
    if "AIRSPARK_DATA" not in os.environ:
        raise SystemExit("Set AIRSPARK_DATA to the folder of real monitoring files; see docs/accuracy.md.")
    return os.path.abspath(os.path.join(os.environ["AIRSPARK_DATA"], *parts))
