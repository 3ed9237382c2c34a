"""Runs in the user's Python: passes on what Inductor's provenance tracking finds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crashtriage.rules.patches import Patches, Probe


def _note_provenance(debug: Any, probe: Probe) -> None:
    """Inductor keeps it in memory, and only for as long as it compiles."""
    track = debug.set_kernel_post_grad_provenance_tracing

    def track_and_note(node_schedule: Any, kernel_name: str, *arguments: Any, **options: Any) -> Any:
        handle = track(node_schedule, kernel_name, *arguments, **options)
        traces = getattr(debug, "_inductor_kernel_stack_trace", {}).get(f"{kernel_name}:{handle}", [])
        probe.note("provenance", {"kernel": kernel_name, "traces": traces})
        return handle

    debug.set_kernel_post_grad_provenance_tracing = track_and_note


PATCHES: Patches = {"inductor_provenance": {"torch._inductor.debug": _note_provenance}}
