"""Ask the worker, which runs under the user's Python. It may crash on the model too, and is then started again."""

import json
import logging
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from crashtriage.common.errors import UserError

_log = logging.getLogger(__name__)
_START = "import sys; sys.path.append(sys.argv[1]); from crashtriage_worker.serve import main; main(sys.argv[2])"
_REPLY = b"crashtriage reply: "  # sets replies apart from whatever a launcher prints


class WorkerFailure(Exception):
    """An error in one request, or the worker's death."""


class Worker:
    def __init__(self, python: list[str], settings: dict[str, Any], variables: dict[str, str], log: Path) -> None:
        self._command = [*python, "-c", _START, str(Path(__file__).parent), json.dumps(settings)]
        self._python, self._variables, self._log = python, variables, log
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, method: str, **arguments: Any) -> Any:
        try:
            reply = self._exchange(json.dumps({"method": method, "arguments": arguments}).encode())
        except KeyboardInterrupt:
            self.close()  # or the next request would get this one's reply
            raise
        if "error" in reply:
            _log.debug("the worker's %s failed: %s", method, reply.get("traceback") or reply["error"])
            raise WorkerFailure(reply["error"])
        return reply["result"]

    def _exchange(self, request: bytes) -> dict[str, Any]:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(request + b"\n")
            process.stdin.flush()
        for line in process.stdout:
            if _REPLY in line:
                return dict(json.loads(line.partition(_REPLY)[2]))
        self.close()
        last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        return {"error": f"it died. {last_words}".strip()}

    def _start(self) -> "subprocess.Popen[bytes]":
        try:
            with self._log.open("wb") as log:
                return subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=os.environ | self._variables,
                    start_new_session=True,  # out of Ctrl-C's reach
                )
        except OSError as error:
            raise UserError(
                f"cannot start {self._python[0]}: {error.strerror}. Name a Python that has torch with --python."
            ) from error

    def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with suppress(ProcessLookupError, BrokenPipeError), process:
            os.killpg(process.pid, signal.SIGKILL)
