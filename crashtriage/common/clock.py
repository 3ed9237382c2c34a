"""Times as records hold them. They sort as text."""

import time


def timestamp(seconds: float | None = None) -> str:
    seconds = time.time() if seconds is None else seconds
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{int(seconds % 1 * 1000):03}Z"
