"""Answer crashtriage's requests, one JSON line each."""

from __future__ import annotations

import json
import os
import resource
import signal
import traceback
from functools import cached_property
from typing import Any


def main(settings: str) -> None:
    # The user's code and torch get neither the requests nor the replies' stream.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    server = Server(json.loads(settings))
    for line in requests:
        request = json.loads(line)
        signal.alarm(server.settings["seconds"])  # the model may hang here too
        try:
            reply = {"result": getattr(server, request["method"])(**request["arguments"])}
        except Exception as error:
            summary = f"{type(error).__name__}: {' '.join(str(error).split())[:400].rstrip('.')}."
            reply = {"error": summary, "traceback": traceback.format_exc()}
        signal.alarm(0)
        print(f"crashtriage reply: {json.dumps(reply)}", file=replies, flush=True)


class Server:
    """torch is imported late, so that its absence is an answer like any other."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    @cached_property
    def _model(self) -> Any:
        from . import exported, scripted, users_script

        kind = exported.Exported if self.settings["model"].endswith(".pt2") else scripted.Scripted
        try:
            return kind(self.settings["model"], self.settings["inputs"])
        except Exception:
            # The model may use operators that only the user's script registers.
            traceback.print_exc()
            users_script.run_until_it_loads(self.settings)
        return kind(self.settings["model"], self.settings["inputs"])

    def load(self) -> None:
        assert self._model

    def watch_script(self) -> None:
        from . import users_script

        users_script.record_inputs(self.settings)

    def write_recorder(self, path: str) -> None:
        self._model.write_recorder(path)

    def write_harmless(self, path: str) -> None:
        self._model.write_harmless(path)

    def describe(self) -> Any:
        return self._model.describe()

    def types(self) -> Any:
        return self._model.types()

    def _small(self, cut: dict[str, Any]) -> Any:
        from .common import Cut

        return self._model.small(Cut(**cut))

    def write(self, cut: dict[str, Any], path: str) -> None:
        self._small(cut).save(path)

    def listing(self, cut: dict[str, Any]) -> Any:
        return self._small(cut).listing()

    def constants(self, cut: dict[str, Any]) -> Any:
        return self._small(cut).constants()

    def write_shareable(self, cut: dict[str, Any], real: list[str], path: str) -> str:
        from .common import SCRIPT_START, Speller

        speller = Speller(real, self.settings["most_values"])
        source = SCRIPT_START + str(self._small(cut).source(speller))
        names = {"__name__": "__main__", "path": path, "large_values": speller.large_values}
        exec(compile(source, "reproduce.py", "exec", dont_inherit=True), names)
        return source
