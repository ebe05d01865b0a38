"""Finds what can be finished, and how soon. Leaving out the rest is what keeps masks free of dead ends."""

from collections.abc import Sequence
from typing import NamedTuple

from maskwright_grammars.compiler.graph import Container, Member, Run, Value
from maskwright_grammars.limits import MAX_DEPTH, UNBOUNDED, spend
from maskwright_grammars.machine.program import OPEN_ARRAY


class Reach(NamedTuple):
    """A run, as far as it can be finished. Each list has an entry for each slot."""

    slots: list[list[Member]]
    needed: list[int]  # the fewest members from here to the end
    room: list[int]  # the most


def reach(container: Container, limit: int) -> dict[Run, Reach]:
    """The container with only the members whose values need no more nesting than the limit, last run first."""
    run, *others = container.runs
    if not (others or container.least or container.most < UNBOUNDED or container.essential is None):
        # Counts matter only against a bound, and the required members are known to fit.
        fit = [slot if len(slot) == 1 and slot[0].value.height <= limit else _within(slot, limit) for slot in run.slots]
        return {run: Reach(fit, [0] * len(fit), [0] * len(fit))}
    reached: dict[Run, Reach] = {}
    for run in reversed(container.runs):
        count = len(run.slots)
        slots: list[list[Member]] = [[]] * count
        needed, room = [0 if run.closes else UNBOUNDED] * count, [UNBOUNDED] * count
        reached[run] = Reach(slots, needed, room)
        last = _within(run.slots[-1], limit)
        for member in last:
            needed[-1] = min(needed[-1], 1 + reached[member.target].needed[-1])
        slots[-1] = [member for member in last if reached[member.target].needed[-1] < container.most]
        if container.opener != OPEN_ARRAY:  # an array's runs close only where it can be padded
            is_final = any(member.target.slots == [[]] for member in slots[-1])
            room[-1] = 1 if is_final else min(sum(member.room for member in slots[-1]), UNBOUNDED)
        for index in range(count - 2, -1, -1):
            fewest = UNBOUNDED if run.required[index] else needed[index + 1]
            slots[index] = kept = []
            for member in run.slots[index]:
                after = reached[member.target].needed[index + 1]
                if member.value.height <= limit and after < container.most:
                    kept.append(member)
                    if after < fewest:
                        fewest = after + 1
            needed[index] = fewest
            room[index] = room[index + 1] + bool(kept)
    return reached


def _within(slot: list[Member], limit: int) -> list[Member]:
    return [member for member in slot if member.value.height <= limit]


def member_heights(container: Container) -> list[int]:
    heights = {member.value.height for run in container.runs for slot in run.slots for member in slot}
    return sorted(height for height in heights | {0} if height < MAX_DEPTH)


def _height(container: Container) -> int:
    if container.essential is not None:
        tallest = max([value.height for value in container.essential], default=0)
        return tallest + 1 if tallest < MAX_DEPTH else UNBOUNDED
    for limit in member_heights(container):
        spend(sum(len(run.slots) + 3 for run in container.runs), "its objects and arrays come in too many variations")
        start = reach(container, limit)[container.runs[0]]
        if start.needed[0] <= min(container.most, UNBOUNDED - 1) and start.room[0] >= container.least:
            return limit + 1
    return UNBOUNDED


def settle_heights(values: Sequence[Value]) -> None:
    """Lower every height from UNBOUNDED to its least. Members mostly come later, so a few backward rounds do."""
    nested = [value for value in reversed(values) if value.containers]
    for value in values:
        if value.scalars:
            value.height = 0
    changed, rounds = True, 0
    while changed:
        changed, rounds = False, rounds + 1
        if rounds > 3:
            spend(2 * len(nested), "its definitions depend on each other too deeply")
        for value in nested:
            for container in value.containers:
                if container.height > 1:
                    container.height = _height(container)
                if container.height < value.height:
                    value.height, changed = container.height, True
