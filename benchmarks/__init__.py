import os
from pathlib import Path

CLUSTERFUZZ = [os.environ.get("CLUSTERFUZZ_PYTHON"), Path(__file__).with_name("clusterfuzz_states.py")]
