"""Bins are as few as can be, and hold each item once."""

import itertools
import random

import pytest

from orchestrator.split.parts.planning import pack

pytestmark = pytest.mark.quick


def fewest(sizes, room, first_room):
    def fits(choice, count):
        loads = [sum(size for size, own in zip(sizes, choice, strict=True) if own == n) for n in range(count)]
        return loads[0] <= first_room and max(loads) <= room

    def is_enough(count):
        return any(fits(choice, count) for choice in itertools.product(range(count), repeat=len(sizes)))

    return next(filter(is_enough, itertools.count(1)))


def test_no_division_has_fewer_bins():
    chance = random.Random(1)
    for _ in range(120):
        sizes = [chance.randint(10, 60) for _ in range(chance.randint(0, 6))]
        first_room = chance.randint(0, 100)
        bins = pack(dict(enumerate(sizes)), 100, first_room)
        loads = [sum(sizes[item] for item in items) for items in bins]
        assert sorted(itertools.chain(*bins)) == list(range(len(sizes)))
        assert loads[0] <= first_room and max(loads) <= 100
        assert len(bins) == fewest(sizes, 100, first_room), (sizes, first_room)


def test_a_case_that_largest_first_gets_wrong():
    assert len(pack(dict(enumerate([50, 40, 40, 30, 20, 20])), 100, 100)) == 2
