"""Runs an analysis in a child process, so that the server keeps answering, and outlives it."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from cutlint.run import workers
from cutlint.run.settings import Settings
from cutlint.server.analysis import Analysis, Answer, Checked


class Task(NamedTuple):
    flags: Settings
    texts: dict[str, bytes]
    earlier: Mapping[str, Checked]
    files: Sequence[tuple[str, bool]]  # each path, and whether the editor takes it for C++


class Died(Exception):
    """The process ended before its last answer. The message says why."""


class Child:
    """Answers for a task's files, one file after the other."""

    def __init__(self, task: Task) -> None:
        os.environ["PYTHONSAFEPATH"] = "1"  # a spawned Python would import from the current folder
        context = multiprocessing.get_context("fork") if hasattr(os, "fork") else multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe(duplex=False)
        self._seconds = workers.seconds_for(task.flags.deep)
        self._process = context.Process(target=_work, args=(task, theirs, self._pipe), daemon=True)
        self._process.start()
        theirs.close()

    async def has_answer(self, seconds: float) -> bool:
        return await asyncio.to_thread(self._pipe.poll, seconds)

    async def answer(self) -> Answer:
        try:
            found: Answer = await asyncio.to_thread(self._pipe.recv)
        except (EOFError, OSError) as error:
            self._process.join()
            raise Died(workers.cause_of_death(self._process.exitcode or 0, self._seconds)) from error
        return found

    def stop(self) -> None:
        """A thread that still waits on the pipe sees its end, and the pipe is closed with the last reference to it."""
        self._process.kill()
        self._process.join()


def _work(task: Task, pipe: Connection, servers_end: Connection) -> None:
    servers_end.close()  # so that a write fails once the server is gone
    workers.settle_in()
    analysis = Analysis(task.flags, task.texts, task.earlier)
    with suppress(BrokenPipeError):
        for path, is_cpp in task.files:
            workers.limit_time(workers.seconds_for(task.flags.deep))
            analysis.answer(path, is_cpp, pipe.send)
