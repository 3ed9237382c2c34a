"""Look for a pattern that goes quadratic on a long line. Eight times the length should take about eight times as long.

Usage: python -m benchmarks.long_lines
"""

import io
import time

from crashtriage.signature.verdict import triage
from crashtriage.text.markers import MARKERS
from crashtriage.text.reader import read_text
from crashtriage.text.traces.scan import _formats


def processor_seconds(filler, length):
    """To read lines that have each format's hint among that much filler."""
    hints = [hint.strip("\n") for hint in (*_formats().hints, *MARKERS.explanations)]
    padding = filler * (length // len(filler))
    text = "".join(f"{padding}{hint}{padding}\n{hint}{padding}\n" for hint in hints)
    start = time.process_time()
    for crash in read_text(io.BytesIO(text.encode())):
        triage(crash)
    return time.process_time() - start


if __name__ == "__main__":
    processor_seconds("a", 10)  # compiles the patterns
    for filler in ("a.", " ", "(", "/a"):
        print(f"{filler!r:6} {processor_seconds(filler, 8000) / processor_seconds(filler, 1000):.1f} times as long")
