"""How many runs it takes to tell a cure from luck."""

import math
from dataclasses import dataclass

MOST_PASSES = 60
_MOST_TRIES = 10


@dataclass
class Odds:
    failures: int = 0
    runs: int = 0

    def passes_needed(self, luck: float) -> int | None:
        """So many passes in a row come by chance less often than `luck`. None if that would take too many.

        The failure rate is itself uncertain, so each pass makes the next more likely: Laplace's rule of succession.
        """
        chance, misses = 1.0, self.runs - self.failures
        for count in range(1, MOST_PASSES + 1):
            chance *= (misses + count) / (self.runs + count + 1)
            if chance < luck:
                return count
        return None

    def tries_to_see_it(self) -> int:
        """A failure that is still there shows within so many runs, 19 times in 20, unless it is very rare."""
        if self.failures == self.runs:
            return 1
        return min(math.ceil(math.log(0.05) / math.log(1 - self.failures / self.runs)), _MOST_TRIES)
