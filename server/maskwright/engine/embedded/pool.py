"""One layer's keys, or its values."""

import torch


class Pool:
    """[slots, heads, head size]. On MPS it grows with use; elsewhere it is sized once, at load."""

    def __init__(self, like: torch.Tensor) -> None:
        self.states = like.new_empty((0, *like.shape[1:]))
        self.limit = 0  # Slots. It grows ahead of need only up to this.

    def grow(self, slots: int) -> None:
        if slots > len(self.states):
            grown = self.states.new_empty((slots, *self.states.shape[1:]))
            grown[: len(self.states)] = self.states
            self.states = grown

    def make_room(self, slots: int) -> None:
        if slots > len(self.states):
            self.grow(max(slots, min(len(self.states) * 5 // 4, self.limit)))

    def read(self, slots: torch.Tensor) -> torch.Tensor:
        """[chunks, keys] -> [chunks, heads, keys, head size]"""
        return self.states.index_select(0, slots.view(-1)).view(*slots.shape, *self.states.shape[1:]).transpose(1, 2)


Layers = list[tuple[Pool, Pool]]
