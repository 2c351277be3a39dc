"""Putting things of known sizes into as few bins as hold them."""

from collections.abc import Mapping
from typing import TypeVar

Item = TypeVar("Item")

_MOST_TRIES = 200_000
"""Finding the very fewest can take for ever, so the search stops here."""


def pack(sizes: Mapping[Item, int], room: int, first_room: int) -> list[list[Item]]:
    """Return the bins. The first has less room than the others, and may be empty. No item is larger than `room`."""
    fewest = 1 + max(0, -(-(sum(sizes.values()) - first_room) // room))
    # The given order is the best where it needs no further bin: libraries then lie with those that they need.
    best = _first_fit(list(sizes), sizes, room, first_room)
    largest_first = sorted(sizes, key=lambda item: -sizes[item])
    best = min(best, _first_fit(largest_first, sizes, room, first_room), key=len)
    while len(best) > fewest:
        fewer = _search(largest_first, sizes, [first_room, *[room] * (len(best) - 2)])
        if fewer is None:
            break
        best = fewer
    return best


def _first_fit(items: list[Item], sizes: Mapping[Item, int], room: int, first_room: int) -> list[list[Item]]:
    bins: list[list[Item]] = [[]]
    free = [first_room]
    for item in items:
        number = next((number for number, left in enumerate(free) if sizes[item] <= left), len(free))
        if number == len(free):
            bins.append([])
            free.append(room)
        bins[number].append(item)
        free[number] -= sizes[item]
    return bins


def _search(items: list[Item], sizes: Mapping[Item, int], free: list[int]) -> list[list[Item]] | None:
    """Try each bin for each item in turn, and go back when one fits nowhere."""
    chosen: list[int] = []
    start = 0
    for _ in range(_MOST_TRIES):
        if len(chosen) == len(items):
            return [[item for item, own in zip(items, chosen, strict=True) if own == n] for n in range(len(free))]
        size = sizes[items[len(chosen)]]
        # Two bins with the same room left are the same choice.
        fitting = (n for n in range(start, len(free)) if size <= free[n] and free[n] not in free[:n])
        if (number := next(fitting, None)) is not None:
            chosen.append(number)
            free[number] -= size
            start = 0
        elif chosen:
            number = chosen.pop()
            free[number] += sizes[items[len(chosen)]]
            start = number + 1
        else:
            break
    return None
