"""Times as options take them."""

import re
import time
from datetime import datetime, timezone

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
WHEN = "a date or time (UTC unless it says), or an age such as 90m, 12h, 7d"


def moment(text: str) -> str:
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
            return timestamp(max(time.time() - float(age[1]) * _SECONDS[age[2]], 0))
        given = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return timestamp(given.replace(tzinfo=given.tzinfo or timezone.utc).timestamp())
    except (ValueError, OverflowError) as error:
        raise UserError(f"{text!r} is no time. Give {WHEN}.") from error
