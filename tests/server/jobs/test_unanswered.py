"""A cluster's bookkeeping, with no cluster."""

import random

import pytest

from maskwright import Failure
from maskwright.extract.cluster.placement import place
from maskwright.extract.cluster.unanswered import Batch, Unanswered


@pytest.mark.parametrize("seed", range(100))
def test_only_rows_that_kill_are_given_up_and_every_row_ends_once(seed):
    chance = random.Random(seed)
    killers = set(chance.sample(range(200), chance.randrange(4)))
    unread = [[(number, "row") for number in range(start, start + 8)] for start in range(0, 200, 8)]
    unanswered, out, answered, given_up = Unanswered(), {}, [], []
    while unread or unanswered:
        while batch := unanswered.next_recalled():
            out[unanswered.send(batch)] = batch
        while unread and unanswered.takes_new_rows and len(unanswered) < 6:
            batch = Batch(unread.pop())
            out[unanswered.send(batch)] = batch
        key = chance.choice(list(out))
        if killers.isdisjoint(number for number, _ in out.pop(key).rows):
            answered += unanswered.answer(key)
        else:
            given_up += (number for number, _ in unanswered.recall())
            assert not any(map(unanswered.answer, out))
            out.clear()
    assert sorted(given_up) == sorted(killers)
    assert sorted(answered + given_up) == list(range(200))


@pytest.mark.parametrize(
    ("gpus", "placement"), [(0, (4, 4, 0)), (1, (13, 2, 1)), (2, (6, 4, 2)), (3, (3, 8, 3)), (8, (1, 64, 8))]
)
def test_an_engine_stays_within_a_node(gpus, placement):
    nodes = [{}, {"CPU": 4.0}, {"CPU": 64.0, "GPU": 8.0}, {"CPU": 8.0, "GPU": 4.0}, {"CPU": 16.0, "GPU": 1.0}]
    assert place(nodes, gpus) == placement


def test_a_model_that_fits_on_no_node_is_refused():
    with pytest.raises(Failure, match="16 GPUs on one node"):
        place([{"CPU": 64.0, "GPU": 8.0}] * 2, 16)
