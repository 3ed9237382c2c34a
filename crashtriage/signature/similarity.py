"""How alike two crashes are, for what one hash cannot join."""

from collections.abc import Sequence

RELATED_FROM = 0.3
_STRIPPED_CREDIT = 0.4  # for frames in the same stripped library, whose addresses hold in one build only


def stripped_library(feature: str) -> str | None:
    """libnvinfer+3f0 gives libnvinfer."""
    owner, plus, address = feature.rpartition("+")
    return owner if plus and len(address) == 3 else None


def leads(features: Sequence[str]) -> list[str]:
    """Text that any crash worth comparing has among its features."""
    return [f"{library}+" if (library := stripped_library(feature)) else feature for feature in features[:5]]


def similarity(first: Sequence[str], second: Sequence[str]) -> tuple[float, str]:
    """A score from 0 to 1, and its reason. Frames weigh less with depth, and with the distance between their places."""
    # A paste may be cut short, so the other stack's extra frames count for little.
    depth = min(len(first), len(second)) + 1
    first, second = first[:depth], second[:depth]
    places = {feature: index for index, feature in enumerate(second)}
    total = sum(1 / (index + 1) for features in (first, second) for index in range(len(features)))
    matched, shared, library = 0.0, [], None
    for index, feature in enumerate(first):
        if (other := places.get(feature)) is not None:
            matched += (1 / (index + 1) + 1 / (other + 1)) * 0.9 ** abs(index - other)
            shared.append(feature)
        elif (
            index < len(second)
            and stripped_library(feature)
            and stripped_library(feature) == stripped_library(second[index])
        ):
            matched += _STRIPPED_CREDIT * 2 / (index + 1)
            library = stripped_library(feature)
    reason = f"both have {', '.join(shared[:3])}" + (f" and {len(shared) - 3} more" if len(shared) > 3 else "")
    return (
        matched / total if total else 0.0,
        reason if shared else f"both are in stripped {library}, perhaps in other builds",
    )
