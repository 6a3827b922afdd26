"""Calling the core, which is synchronous, from a server's event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Awaitable[T]:
    """In a thread of its own: a call that waits for a run must hold up no other, nor shutdown."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, name="jupyter-agent request", daemon=True).start()
    return asyncio.wrap_future(future)
