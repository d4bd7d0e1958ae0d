"""Share compiled loops among as many threads as BLAS is allowed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

_busy = threading.Lock()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="svmqp")


def _forget_threads() -> None:
    global _busy
    _busy = threading.Lock()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def thread_count() -> int:
    """BLAS's limit, which threadpoolctl, OMP_NUM_THREADS and joblib's workers all set."""
    limits = [library.num_threads for library in _blas().lib_controllers]
    if not limits:  # Apple's Accelerate reports none
        wanted = os.environ.get("OMP_NUM_THREADS", "")
        return int(wanted) if wanted.isdigit() and int(wanted) else os.cpu_count() or 1
    return max(1, *limits)  # the controls set every BLAS alike, but CVXOPT's is built for one thread


def for_ranges(task: Callable[[int, int], object], length: int, step: int) -> None:
    """Call `task(start, stop)` on pieces of range(length), each `step` long.

    Only one caller at a time gets helpers, so that fits in several threads do not oversubscribe.
    The caller works too, and sees Ctrl-C between pieces.
    """
    starts = iter(range(0, length, step))

    def work() -> None:
        for start in starts:
            task(start, min(start + step, length))

    helpers = min(thread_count(), -(-length // step)) - 1 if length > step else 0
    if helpers == 0 or not _busy.acquire(blocking=False):
        return work()
    futures = []
    try:
        futures = [_pool().submit(work) for _ in range(helpers)]
        work()
    finally:
        for _ in starts:  # after an interruption, leave the helpers nothing to do
            pass
        _busy.release()
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
