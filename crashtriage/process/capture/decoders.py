"""Let each runtime's decoder read the stopped process. One that fails costs only its own findings."""

import logging

from crashtriage.memory.scene import Scene
from crashtriage.rules.folders import runtime_modules

_log = logging.getLogger(__name__)


def run_decoders(scene: Scene) -> None:
    for decoder in runtime_modules("decoder"):
        runtime = decoder.__name__.split(".")[-2]
        try:
            decoder.decode(scene)
        except Exception as error:
            _log.debug("the %s decoder failed", runtime, exc_info=True)
            reason = str(error).strip()[:200] or type(error).__name__
            scene.crash.notes.append(f"The {runtime} decoder failed, so its objects are missing: {reason}")
