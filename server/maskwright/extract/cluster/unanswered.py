"""The rows that a cluster owes an outcome, and the search for one that kills its engine."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Generic

from maskwright.extract.job import Item

# Counted in recalls. One costs a batch nothing, since a lost node is far commoner than a row that kills.
ALONE_AFTER = 2  # Then nothing else runs beside the batch,
SPLIT_AFTER = 3  # then beside each of its rows,
GIVE_UP_AFTER = 4  # and then the row fails.


@dataclass(slots=True)
class Batch(Generic[Item]):
    rows: list[tuple[int, Item]]
    recalls: int = 0


class Unanswered(Generic[Item]):
    """Ray does not say which batch an engine died of, so all that were out are suspects until they are answered."""

    def __init__(self) -> None:
        self._sent: dict[int, Batch[Item]] = {}
        self._recalled: deque[Batch[Item]] = deque()
        self._keys = count()

    def __len__(self) -> int:
        return len(self._sent) + len(self._recalled)

    @property
    def takes_new_rows(self) -> bool:
        return not self._recalled and not self._is_testing

    @property
    def _is_testing(self) -> bool:
        return any(batch.recalls >= ALONE_AFTER for batch in self._sent.values())

    def send(self, batch: Batch[Item]) -> int:
        """The key that its answer must bring."""
        key = next(self._keys)
        self._sent[key] = batch
        return key

    def next_recalled(self) -> Batch[Item] | None:
        """A batch to send again, if one may go now."""
        if not self._recalled or self._is_testing or (self._sent and self._recalled[0].recalls >= ALONE_AFTER):
            return None
        return self._recalled.popleft()

    def answer(self, key: int) -> list[int]:
        """The numbers of the batch's rows, or none if it was answered or recalled before."""
        batch = self._sent.pop(key, None)
        return [number for number, _ in batch.rows] if batch else []

    def recall(self) -> list[tuple[int, Item]]:
        """Take back all that was sent. Returns the rows that are given up."""
        again: list[Batch[Item]] = []
        given_up = []
        for batch in self._sent.values():
            batch.recalls += 1
            if batch.recalls >= GIVE_UP_AFTER:
                given_up += batch.rows
            elif batch.recalls >= SPLIT_AFTER:
                again += (Batch([row], batch.recalls) for row in batch.rows)
            else:
                again.append(batch)
        self._sent.clear()
        self._recalled.extendleft(reversed(again))
        return given_up
