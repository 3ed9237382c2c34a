"""Delete records, whole or damaged."""

from collections.abc import Iterable

from crashtriage.common.errors import UserError
from crashtriage.store.records import crash_id_of
from crashtriage.store.store import Store, refuse_several


def remove_crashes(store: Store, prefixes: Iterable[str]) -> int:
    """Gives the number of crashes that went. If any prefix is unknown or ambiguous, none does."""
    files = store.record_files()
    damaged = set(map(crash_id_of, files)).difference(summary.id for summary in store.summaries.values())
    doomed = {crash_id for prefix in prefixes for crash_id in _named_by(prefix, store, damaged)}
    try:
        for path in files:
            if crash_id_of(path) in doomed:
                path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be removed: {error.strerror}. Ask its owner.") from error
    finally:
        store.refresh()  # their titles leave the cache too
    return len(doomed)


def _named_by(prefix: str, store: Store, damaged: set[str]) -> list[str]:
    """A damaged record has no summary, so only its file's name can find it."""
    wanted = prefix.strip().lower()
    named = sorted(crash_id for crash_id in damaged if wanted and crash_id.startswith(wanted))
    if not named:
        return [crash.id for crash in store.find(prefix)]
    refuse_several(prefix, [*named, *(crash.id for crash in store.starting_with(prefix))])
    return named
