"""One step's chunks as flat tensors, built once and read by every layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine.embedded.pages import pages_for
from maskwright.engine.embedded.runner import Chunk

Indices = NDArray[np.int64]

_LEAST_SHARED = 64  # Tokens. A shorter prefix is cheaper to read for each chunk than to attend to apart.


class Rows(NamedTuple):
    """The chunks' tokens laid end to end, and so their page tables."""

    page_size: int
    lengths: Indices  # [chunks]
    ends: Indices  # [chunks]
    first_pages: Indices  # [chunks], into the pages
    pages: Indices
    tokens: Indices  # [tokens]
    owners: Indices  # [tokens], into the chunks
    positions: Indices  # [tokens]
    sampled: Indices  # [samples], into the tokens

    @classmethod
    def of(cls, chunks: Sequence[Chunk]) -> Rows:
        lengths, ends, samples = np.array([(len(chunk.tokens), chunk.end, chunk.samples) for chunk in chunks]).T
        size = chunks[0].table.page_size
        tables = [chunk.table.pages[: pages_for(chunk.end, size)] for chunk in chunks]
        first_pages = np.cumsum([0, *map(len, tables[:-1])])
        pages = np.fromiter(chain.from_iterable(tables), np.int64)
        tokens = np.fromiter(chain.from_iterable(chunk.tokens for chunk in chunks), np.int64)
        owners = np.repeat(np.arange(len(chunks)), lengths)
        to_last = lengths.cumsum()[owners] - 1 - np.arange(len(owners))
        sampled = np.flatnonzero(to_last < samples[owners])
        return cls(size, lengths, ends, first_pages, pages, tokens, owners, ends[owners] - 1 - to_last, sampled)

    @property
    def slots(self) -> Indices:
        """Where each token's key and value go."""
        return self.slots_at(self.owners, self.positions)

    def slots_at(self, owners: Indices, positions: Indices) -> Indices:
        pages: Indices = self.pages[self.first_pages[owners] + positions // self.page_size]
        return pages * self.page_size + positions % self.page_size


@dataclass(frozen=True, slots=True)
class Group:
    """Chunks of like size, padded to share one attention call.

    Padding repeats a chunk's last query and its last key. So a sequence never reads a slot that it did not write,
    where a stale NaN would get past the attention mask.
    """

    is_whole: bool  # Whether its rows are all the tokens, in order and with no padding.
    rows: torch.Tensor  # [chunks, queries], into the batch's tokens
    slots: torch.Tensor  # [chunks, keys], into the pool
    first: torch.Tensor  # [chunks, 1]: the position of the first key


@dataclass(frozen=True, slots=True)
class Batch:
    tokens: torch.Tensor  # [tokens]
    positions: torch.Tensor  # [tokens]
    slots: torch.Tensor  # [tokens]: where each token's key and value go
    sampled: torch.Tensor  # [samples], into the tokens
    groups: list[Group]
    # Pages that several chunks begin with, read once for all their queries. The groups hold the keys that follow.
    prefixes: list[Group]
    unpadded: torch.Tensor | None  # [tokens], into the groups' queries laid end to end, if those are not the same
    pool_slots: int  # The size that the pool must have.

    @classmethod
    def pack(cls, chunks: Sequence[Chunk], device: torch.device, split_prefixes: bool) -> Batch:
        def tensors(*arrays: Indices) -> list[torch.Tensor]:
            return [torch.as_tensor(array, dtype=torch.int64, device=device) for array in arrays]

        def group(queries: Indices, slots: Indices, first: Indices) -> Group:
            return Group(np.array_equal(queries.ravel(), np.arange(len(rows.tokens))), *tensors(queries, slots, first))

        rows = Rows.of(chunks)
        first_rows = rows.lengths.cumsum() - rows.lengths
        first_keys = np.zeros_like(rows.ends)
        prefixes, groups, padded = [], [], 0
        shifts = np.empty_like(first_rows)
        for members, shared in _shared_prefixes(chunks, rows) if split_prefixes else ():
            first_keys[members] = shared
            queries = np.flatnonzero(np.isin(rows.owners, members))[None]
            prefixes.append(group(queries, rows.slots_at(members[:1, None], np.arange(shared)), np.array([[0]])))
        for members in _like_sized(rows.lengths, rows.ends - first_keys):
            length, first, end = rows.lengths[members, None], first_keys[members, None], rows.ends[members, None]
            queries = first_rows[members, None] + np.minimum(np.arange(length.max()), length - 1)
            keys = np.minimum(first + np.arange((end - first).max()), end - 1)
            groups.append(group(queries, rows.slots_at(members[:, None], keys), first))
            shifts[members] = padded + np.arange(len(members)) * queries.shape[1] - first_rows[members]
            padded += queries.size

        unpadded = np.arange(len(rows.owners)) + shifts[rows.owners]
        tokens, positions, written, sampled = tensors(rows.tokens, rows.positions, rows.slots, rows.sampled)
        return cls(
            tokens=tokens,
            positions=positions,
            slots=written,
            sampled=sampled,
            groups=groups,
            prefixes=prefixes,
            unpadded=None if groups[0].is_whole else tensors(unpadded)[0],
            pool_slots=(int(rows.pages.max()) + 1) * rows.page_size,
        )


def _shared_prefixes(chunks: Sequence[Chunk], rows: Rows) -> Iterator[tuple[Indices, int]]:
    """Sets of chunks, each with the number of tokens that they share."""
    families = defaultdict(list)
    for index, chunk in enumerate(chunks):
        if chunk.start >= _LEAST_SHARED:
            families[chunk.table.pages[(_LEAST_SHARED - 1) // rows.page_size]].append(index)
    for members in families.values():
        if len(members) > 1:
            most = min(chunks[index].start for index in members) // rows.page_size
            pages = rows.pages[rows.first_pages[members, None] + np.arange(most)]
            yield np.array(members), int((pages == pages[0]).all(axis=0).sum()) * rows.page_size


def _like_sized(queries: Indices, keys: Indices) -> list[Indices]:
    """Beyond the smallest, sizes in a group are within a factor of two, so a long sequence pads no short one."""
    members = defaultdict(list)
    for index, (length, span) in enumerate(zip(queries.tolist(), keys.tolist(), strict=True)):
        members[(length - 1 | 1).bit_length(), max(span, 64).bit_length()].append(index)
    return [np.array(indices) for indices in members.values()]
