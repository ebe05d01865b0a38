"""Many coroutines at once, for blocking code or for another event loop."""

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

BACKLOG = 8192  # finished results that may wait behind a slow one before reading pauses

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Item], Coroutine[Any, Any, Result]]


class Pipeline:
    """Runs work on a loop of its own, because a notebook's thread already has one.

    Items are read on the caller's thread, as a database cursor demands, and only as they are needed. If reading
    raises, the items read so far still get their results.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._loop = asyncio.new_event_loop()
        closed = asyncio.Event()
        self._thread = threading.Thread(target=_run, args=(self._loop, closed), name="maskwright-extract", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, closed.set)  # Also if it is just dropped.

    def submit(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        if self._loop.is_closed():
            work.close()
            raise RuntimeError("The extractor is closed.")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def map(self, work: Work[Item, Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """`work(item)` for each item, in order. Closing the generator cancels whatever still runs."""
        slots = threading.Semaphore(self._concurrency)
        pending: deque[Future[Result]] = deque()
        source = iter(items)
        error = None
        try:
            while True:
                slots.acquire()
                while pending and (pending[0].done() or len(pending) >= self._concurrency + BACKLOG):
                    yield pending[0].result()
                    pending.popleft()
                try:
                    item = next(source)
                except StopIteration:
                    break
                except Exception as raised:
                    error = raised
                    break
                pending.append(self.submit(work(item)))
                pending[-1].add_done_callback(lambda _: slots.release())
            while pending:
                yield pending[0].result()
                pending.popleft()
            if error:
                raise error
        finally:
            for future in pending:
                future.cancel()

    async def amap(self, work: Work[Item, Result], items: AsyncIterable[Item]) -> AsyncGenerator[Result, None]:
        """As `map`, for the caller's own loop. A result comes when it is ready, though the source be waiting."""
        slots = asyncio.Semaphore(self._concurrency)
        room = asyncio.Semaphore(self._concurrency + BACKLOG)
        pending: asyncio.Queue[asyncio.Future[Result] | None] = asyncio.Queue()

        async def read() -> None:
            try:
                async for item in items:
                    await room.acquire()
                    await slots.acquire()
                    future = asyncio.wrap_future(self.submit(work(item)))
                    future.add_done_callback(lambda _: slots.release())
                    pending.put_nowait(future)
            finally:
                pending.put_nowait(None)

        reader = asyncio.create_task(read())
        try:
            while (future := await pending.get()) is not None:
                yield await future
                room.release()
            await reader
        finally:
            reader.cancel()
            while not pending.empty():
                if future := pending.get_nowait():
                    future.cancel()

    def drain(
        self, work: Work[Item, Result], items: Iterable[tuple[int, Item]], report: Callable[[int, Result], None]
    ) -> None:
        """Report each numbered item's result as it ends. Far cheaper than `map`: the threads meet once for many."""
        queued: deque[tuple[int, Item]] = deque()
        wanted, arrived = threading.Event(), asyncio.Event()
        reading = True

        async def lane() -> None:
            while reading or queued:
                if queued:
                    number, item = queued.popleft()
                    if len(queued) <= self._concurrency // 4:
                        wanted.set()
                    report(number, await work(item))
                    await asyncio.sleep(0)  # Work that never waits would keep the loop from everything else.
                else:
                    arrived.clear()
                    if reading and not queued:  # The reader rings only when it finds the bell silent.
                        await arrived.wait()

        async def lanes() -> None:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._concurrency):
                    group.create_task(lane())

        running = self.submit(lanes())
        running.add_done_callback(lambda _: wanted.set())
        try:
            try:
                for item in items:
                    queued.append(item)
                    if not arrived.is_set():
                        self._loop.call_soon_threadsafe(arrived.set)
                    wanted.clear()
                    if len(queued) >= self._concurrency and not running.done():
                        wanted.wait()
                    if running.done():
                        break
            except KeyboardInterrupt:
                running.cancel()
                raise
            finally:
                reading = False
                self._loop.call_soon_threadsafe(arrived.set)
                if not running.cancelled():
                    running.result()
        finally:
            running.cancel()

    def close(self) -> None:
        self._stop()
        self._thread.join()


def _run(loop: asyncio.AbstractEventLoop, closed: asyncio.Event) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # On the way out it cancels the tasks that are left.
        runner.run(closed.wait())
