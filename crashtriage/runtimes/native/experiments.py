"""Experiments for any native program."""

from crashtriage.rules.experiments import Inquiry
from crashtriage.runtimes.native import heap, threads

INQUIRIES = [
    Inquiry(heap.rank_of_guards, heap.guard_blocks),
    Inquiry(heap.rank_of_more_guards, heap.guard_more_blocks),
    Inquiry(threads.rank_of_threads, threads.shrink_pools),
    Inquiry(threads.rank_of_pinning, threads.pin_to_one_processor),
]
