"""Runs one function on many tasks, in local processes or on a Dask cluster. One that fails costs no other."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from vcpolicy.errors import InputError

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

_CONNECT_SECONDS = 10
_CONTEXT = multiprocessing.get_context("spawn")  # the progress bar has a thread, which a fork would not survive

_fractions: Any = None
"""In a local worker: for each task, how much of it is done. The parent reads it."""
_current = 0


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass(frozen=True)
class Workers:
    count: int | None = None
    """How many local processes; by default, one for each core."""
    dask: str | None = None
    """The address of a Dask scheduler to use instead."""


def report_progress(fraction: float) -> None:
    """For a long task to call now and then. It moves the bar if the task runs locally."""
    if _fractions is not None:
        _fractions[_current] = fraction


def _start_worker(fractions: Any) -> None:
    global _fractions
    _fractions = fractions
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback


def _attempt(function: Callable[[TaskT], ResultT], index: int, task: TaskT) -> ResultT | Failure:
    global _current
    _current = index
    try:
        return function(task)
    except Exception as error:
        return Failure(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


@contextmanager
def _local(count: int, fractions: Any) -> Iterator[Executor]:
    pool = ProcessPoolExecutor(count, _CONTEXT, _start_worker, (fractions,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _remote(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError.at("", "--dask needs Dask: pip install '.[dask]' in vcpolicy's checkout") from None
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError.at("", f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def run_all(
    function: Callable[[TaskT], ResultT], tasks: Sequence[TaskT], workers: Workers, title: str
) -> list[ResultT | Failure]:
    """The results in the order of the tasks. The function, the tasks and the results must pickle.

    A progress bar goes to standard error if that is a terminal.
    """
    results: dict[int, ResultT | Failure] = {}
    fractions, console = _CONTEXT.RawArray("d", len(tasks)), Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())

    def gather(executor: Executor, indexes: Sequence[int]) -> None:
        pending: dict[Future[Any], int] = {executor.submit(_attempt, function, i, tasks[i]): i for i in indexes}
        while pending:
            for future in wait(pending, timeout=0.1).done:
                index = pending.pop(future)
                try:
                    results[index] = future.result()
                except BrokenExecutor:
                    if len(indexes) == 1:
                        results[index] = Failure("its process died, perhaps for want of memory")
                except Exception as error:
                    results[index] = Failure(f"{type(error).__name__}: {error}")
            progress.update(bar, completed=len(results) + sum(fractions[index] for index in pending.values()))

    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(title, total=len(tasks))
        count = max(min(workers.count or os.cpu_count() or 1, len(tasks)), 1)
        with _remote(workers.dask) if workers.dask else _local(count, fractions) as executor:
            gather(executor, range(len(tasks)))
        # A process that dies takes its pool with it, so what was left runs again, each task in a pool of its own.
        for index in sorted(set(range(len(tasks))) - results.keys()):
            with _local(1, fractions) as executor:
                gather(executor, [index])
    return [results[index] for index in range(len(tasks))]
