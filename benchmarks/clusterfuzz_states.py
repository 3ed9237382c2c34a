"""Print ClusterFuzz's crash state for each file. Its dependencies clash with onnx's, so it has a Python of its own."""

import json
import sys
from pathlib import Path

from clusterfuzz.stacktraces import StackParser

HEADING = "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n"  # it reads no frames without one

for path in sys.argv[1:]:
    state = StackParser(symbolized=True).parse(HEADING + Path(path).read_text(errors="replace")).crash_state
    print(json.dumps(None if state in ("", "NULL") else state))
