"""Runs a function on files in processes that can die. A crash or a hang in a parser costs one file's result."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from cutlint import limits
from cutlint.findings import Result, Trouble
from cutlint.run.relay import Partial, Relay

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# A worker keeps the headers that it has parsed and the kernels that it has run. A new one starts without them.
_RETIRE_AT_BYTES = 380 * 2**20  # after a file
_HAND_OVER_AT_BYTES = 440 * 2**20  # in the middle of a file
_WORTH_HANDING_OVER_BYTES = 20 * 2**20
_MOST_TURNS = 5  # at one file. Rules that share a large run would each make it again
_LOOK_EVERY_SECONDS = 0.02  # of CPU time
Check = Callable[[str, Relay | None], Result]


class _Task(NamedTuple):
    path: str
    earlier: Partial | None = None
    turn: int = 1


@dataclass
class _Share:
    """What a worker, and then its successor, has to do. Others may take its batches, but not the one it has begun."""

    batches: deque[Sequence[str]]
    begun: deque[_Task] = field(default_factory=deque)


@dataclass
class _Worker:
    pid: int
    pipe: Connection
    share: _Share
    path: str = ""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def results(
    check: Check, batches: Sequence[Sequence[str]], count: int, seconds: int
) -> Generator[tuple[str, Result], None, None]:
    """Each file's result, in no fixed order. With a count of 0, or no `fork`, the files are checked in this process."""
    if not batches or not count or not hasattr(os, "fork"):
        yield from ((path, check(path, None)) for batch in batches for path in batch)
        return
    from multiprocessing.connection import wait

    # Neighbours share headers, so each worker gets a stretch of batches, and only then helps with another's.
    size = -(-len(batches) // count)
    shares = [_Share(deque(batches[first : first + size])) for first in range(0, len(batches), size)]
    workers: list[_Worker] = []
    start = partial(_start, partial(_serve, check, seconds), workers)
    try:
        for share in shares:
            _assign(start(share), shares, workers)
        while workers:
            ready = wait([worker.pipe for worker in workers])
            for worker in [each for each in workers if each.pipe in ready]:
                path = worker.path
                try:
                    result, is_spent = worker.pipe.recv()
                except (EOFError, OSError):
                    cause = cause_of_death(_stop(worker, workers), seconds)
                    result, is_spent = Result(trouble=[Trouble(path, cause)]), True
                if isinstance(result, _Task):
                    worker.share.begun.appendleft(result)
                if is_spent and worker in workers:
                    _stop(worker, workers)
                if not is_spent or worker.share.begun or any(each.batches for each in shares):
                    _assign(start(worker.share) if is_spent else worker, shares, workers)
                if isinstance(result, Result):
                    yield path, result
    finally:
        for worker in list(workers):
            _stop(worker, workers)


def _assign(worker: _Worker, shares: list[_Share], workers: list[_Worker]) -> None:
    own, longest = worker.share, max((each.batches for each in shares), key=len)
    if not own.begun and longest:
        own.begun += map(_Task, own.batches.popleft() if own.batches else longest.pop())
    if not own.begun:
        _stop(worker, workers)
        return
    task = own.begun.popleft()
    worker.path = task.path
    worker.pipe.send(task)


def _start(serve: Callable[[Connection], None], workers: list[_Worker], share: _Share) -> _Worker:
    from multiprocessing import Pipe

    ours, theirs = Pipe()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # until the child is on the list
    try:
        pid = os.fork()
        if pid == 0:
            try:
                for pipe in (ours, *(worker.pipe for worker in workers)):
                    pipe.close()
                serve(theirs)
            finally:
                os._exit(1)
        del theirs  # this closes it; Python would swallow a Ctrl-C that came during its `__del__`
        workers.append(_Worker(pid, ours, share))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return workers[-1]


def _serve(check: Check, seconds: int, pipe: Connection) -> None:
    settle_in()
    watch = _MemoryWatch(pipe)
    while True:
        task = watch.task = pipe.recv()
        limit_time(seconds)
        result = check(task.path, Relay(task.earlier, watch.keep))
        watch.task = None
        limit_time(0)
        pipe.send((result, _peak_bytes() > _RETIRE_AT_BYTES))
        if watch.start():
            gc.disable()  # collections free little, and from now on a file that needs more room goes to a new worker


class _MemoryWatch:
    """Ends a worker that grows too large, and sends its task back with what has been done."""

    def __init__(self, pipe: Connection) -> None:
        self.task: _Task | None = None
        self._pipe, self._at_first, self._is_on = pipe, _peak_bytes(), False

    def keep(self, done: Partial) -> None:
        assert self.task
        self.task = self.task._replace(earlier=done)
        if self.task.turn < _MOST_TURNS:
            self.start()

    def start(self) -> bool:
        """Only once finished work has taken some memory, which is all the room that a new worker gains."""
        if not self._is_on and _peak_bytes() - self._at_first >= _WORTH_HANDING_OVER_BYTES:
            self._is_on = True
            signal.signal(signal.SIGVTALRM, self._look)
            signal.setitimer(signal.ITIMER_VIRTUAL, _LOOK_EVERY_SECONDS, _LOOK_EVERY_SECONDS)
        return self._is_on

    def _look(self, *_: object) -> None:
        task = self.task
        if task and _peak_bytes() > _HAND_OVER_AT_BYTES:
            self.task = None  # the timer can go off again while this is sent
            self._pipe.send((task._replace(turn=task.turn + 1), True))
            os._exit(0)


def _peak_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def settle_in() -> None:
    """Prepare a new process for analysis."""
    gc.freeze()
    collect_seldom()


def collect_seldom() -> None:
    gc.set_threshold(100_000, 100)  # nearly all objects live on, so frequent collections only cost time


def seconds_for(is_deep: bool) -> int:
    return limits.DEEP_SECONDS if is_deep else limits.SECONDS


def limit_time(seconds: int) -> None:
    """CPU time counts, so that a busy machine refuses no good file. Wall time only ends a worker that is blocked."""
    if hasattr(signal, "setitimer"):
        for number in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)  # the kernel ends the process, even in the middle of a C call
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.alarm(seconds * limits.WALL_PER_CPU)


def _stop(worker: _Worker, workers: list[_Worker]) -> int:
    """End a worker, and return its exit code. One that has died already keeps its own."""
    os.kill(worker.pid, signal.SIGKILL)
    workers.remove(worker)
    worker.pipe.close()
    return os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1])


def cause_of_death(code: int, seconds: int) -> str:
    if code < 0 and code == -signal.SIGPROF:
        return f"took more than {seconds} seconds of CPU time"
    if code < 0 and code == -signal.SIGALRM:
        return f"took more than {seconds * limits.WALL_PER_CPU} seconds"
    return f"crashed the analysis ({signal.strsignal(-code) if code < 0 else f'exit status {code}'})"
