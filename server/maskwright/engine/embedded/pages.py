"""Who holds which pages of the KV pool, and which prefixes they still hold when nobody does."""

import heapq
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

# Tokens. What follows a prefix's last whole page is computed again by each request, and each page costs the host.
PAGE_SIZE = 16
CPU_PAGE_SIZE = 4

# What a full page holds: the page before it, or the tenant if it is the first; and its tokens.
_Content = tuple[int | str, tuple[int, ...]]


def pages_for(tokens: int, page_size: int = PAGE_SIZE) -> int:
    return -(-tokens // page_size)


@dataclass(eq=False, slots=True, weakref_slot=True)
class PageTable:
    """Position p of one sequence is slot p % page_size of page `pages[p // page_size]`."""

    pages: list[int] = field(default_factory=list)
    published: int = 0  # How many of the first pages are in the prefix cache. They are never written again.
    page_size: int = PAGE_SIZE


class PageAllocator:
    """Counts references, so that tables can share full pages. Low pages go first, which keeps a growing pool small.

    Published pages outlive their tables, up to `cache_limit` of them. A table lets go of its last page first, so a
    page is always evicted before the one that it follows, and a page's number can stand for its whole prefix.
    """

    def __init__(self, capacity: int, cache_limit: int = 0, page_size: int = PAGE_SIZE) -> None:
        self.page_size = page_size
        self.capacity = capacity
        self._cache_limit = cache_limit
        self._references: list[int] = []  # Of every page that has ever been given out.
        self._returned: list[int] = []  # A heap.
        self._by_content: dict[_Content, int] = {}
        self._contents: dict[int, _Content] = {}
        self._idle: OrderedDict[int, None] = OrderedDict()  # Published pages in no table, oldest first.

    @property
    def free(self) -> int:
        return self.capacity - len(self._references) + len(self._returned)

    @property
    def cached(self) -> int:
        return len(self._idle)

    def grow(self, table: PageTable, tokens: int) -> bool:
        """Make room for `tokens` positions in all. False, and no change, if too few pages are free or cached."""
        missing = pages_for(tokens, self.page_size) - len(table.pages)
        if missing <= 0:
            return True
        if missing > self.free + self.cached:
            return False
        while missing > self.free:
            self._evict()
        table.pages.extend(self._take() for _ in range(missing))
        return True

    def shrink(self, table: PageTable, tokens: int) -> None:
        """Give back the pages that lie wholly beyond the first `tokens` positions."""
        while len(table.pages) > pages_for(tokens, self.page_size):
            page = table.pages.pop()
            self._references[page] -= 1
            if self._references[page]:
                continue
            if page in self._contents:
                self._idle[page] = None
            else:
                heapq.heappush(self._returned, page)
        while self.cached > self._cache_limit:
            self._evict()

    def look_up(self, tenant: str, tokens: Sequence[int], length: int) -> PageTable:
        """A table on the tenant's published pages for as many of the first `length` tokens as have any."""
        table = PageTable(page_size=self.page_size)
        while table.published < length // self.page_size:
            if (page := self._by_content.get(_next_content(table, tenant, tokens))) is None:
                break
            self._references[page] += 1
            self._idle.pop(page, None)
            table.pages.append(page)
            table.published += 1
        return table

    def publish(self, table: PageTable, tenant: str, tokens: Sequence[int], length: int) -> None:
        """Offer the pages that the first `length` tokens fill to the tenant's other requests."""
        while self._cache_limit and table.published < length // self.page_size:
            if (content := _next_content(table, tenant, tokens)) in self._by_content:
                break
            page = table.pages[table.published]
            self._by_content[content], self._contents[page] = page, content
            table.published += 1

    def forget(self) -> None:
        """Empty the cache. No table may hold a page."""
        while self._idle:
            self._evict()

    def _evict(self) -> None:
        page, _ = self._idle.popitem(last=False)
        del self._by_content[self._contents.pop(page)]
        heapq.heappush(self._returned, page)

    def _take(self) -> int:
        if self._returned:
            page = heapq.heappop(self._returned)
            self._references[page] = 1
            return page
        self._references.append(1)
        return len(self._references) - 1


def _next_content(table: PageTable, tenant: str, tokens: Sequence[int]) -> _Content:
    start = table.published * table.page_size
    return table.pages[table.published - 1] if start else tenant, tuple(tokens[start : start + table.page_size])
