"""Mask rows that stay on the GPU. Most masks repeat (a string's interior, a key), so few are ever uploaded."""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

POOL_BYTES = 64 << 20  # Or one step's rows, if those are more.


class MaskPool:
    """Rows are found by a 64-bit hash of their content. A collision could not spoil a reply, since the matcher has
    the last word on every sampled token.

    A full pool starts again empty. That costs one step's uploads, and in return a step's new rows are always
    neighbours, which one copy moves.
    """

    def __init__(self, device: torch.device, words: int, max_rows: int) -> None:
        capacity = max(POOL_BYTES // (4 * words), max_rows)
        self.rows = torch.empty((capacity, words), dtype=torch.int32, device=device)
        self.used = 0
        self._staging = torch.empty((max_rows, words), dtype=torch.int32, pin_memory=device.type == "cuda")
        self._staged = self._staging.numpy()
        self._salt = np.random.default_rng().integers(1 << 32, size=words + 1, dtype=np.uint32)
        self._index = np.zeros((1 << (2 * capacity).bit_length(), 2), np.uint64)  # Hash, or 0 if vacant; slot.

    def place(self, masks: NDArray[np.int32]) -> NDArray[np.int64]:
        """Each mask's row number. The upload must have finished before the next call."""
        if self.used + len(masks) > len(self.rows):
            self._index[:] = 0
            self.used = 0
        slots = np.empty(len(masks), np.int64)
        if new := _look_up(masks, self._salt, self._index, self.used, slots, self._staged):
            self.rows[self.used : self.used + new].copy_(self._staging[:new], non_blocking=True)
            self.used += new
        return slots


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _look_up(
    masks: NDArray[np.int32],
    salt: NDArray[np.uint32],
    index: NDArray[np.uint64],
    used: int,
    slots: NDArray[np.int64],
    staged: NDArray[np.int32],
) -> int:
    new = 0
    for row in range(len(masks)):
        digest = _hash(masks[row], salt)
        entry = np.int64(digest >> np.uint64(33)) % len(index)
        while index[entry, 0] != 0 and index[entry, 0] != digest:
            entry = (entry + 1) % len(index)
        if index[entry, 0] == 0:
            index[entry, 0], index[entry, 1] = digest, used + new
            for word in range(masks.shape[1]):
                staged[new, word] = masks[row, word]
            new += 1
        slots[row] = index[entry, 1]
    return new


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _hash(mask: NDArray[np.int32], salt: NDArray[np.uint32]) -> np.uint64:
    """A sum of salted 32-bit products, after UMAC's NH, which compiles to vector multiplies."""
    total = np.uint64(0)
    for word in range(len(mask)):
        bits = np.uint32(mask[word])
        total += np.uint64(np.uint32(bits + salt[word])) * np.uint64(np.uint32(bits ^ salt[word + 1]))
    return total | np.uint64(1)
