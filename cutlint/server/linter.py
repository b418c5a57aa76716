"""Keeps the open files' diagnostics current."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from cutlint.findings import Result
from cutlint.run.settings import Settings
from cutlint.server import diagnostics
from cutlint.server.analysis import Answer, Checked, trouble
from cutlint.server.documents import Document
from cutlint.server.process import Child, Died, Task

_PAUSE = 0.15  # seconds without a key, before work starts
_PATIENCE = 1.0  # seconds that a slow rule may hold back the others' findings


class Linter:
    """After a change it looks at all open files, the one last edited first. Those that are not affected cost little."""

    def __init__(self, flags: Settings, list_undecided: bool, publish: Callable[[Document], None]) -> None:
        self.documents: dict[str, Document] = {}  # by URI, the one last edited last
        self._flags, self._list_undecided, self._publish = flags, list_undecided, publish
        self._checked: dict[str, Checked] = {}
        self._work: asyncio.Task[None] | None = None
        self._is_outdated = False
        self._progress = asyncio.Event()

    @property
    def by_path(self) -> dict[str, Document]:
        return {each.path: each for each in self.documents.values()}

    def put(self, document: Document) -> None:
        if before := self.documents.pop(document.uri, None):
            document.shown = diagnostics.carried(before, document)
        self.documents[document.uri] = document
        self._start_again()

    def close(self, uri: str) -> None:
        if document := self.documents.pop(uri, None):
            self._checked.pop(document.path, None)
            document.shown = []
            self._publish(document)
            self._start_again()

    def look_again(self) -> None:
        """The disk may have changed. Work that is under way is finished first: most often it has not."""
        self._is_outdated = True
        if self._work is None or self._work.done():
            self._start_again()

    def stop(self) -> None:
        if self._work:
            self._work.cancel()
        self._notify()

    async def answer(self, document: Document, is_enough: Callable[[Answer], bool]) -> Answer:
        """It is waited for, and is empty if the text changes in the meantime."""
        while self.documents.get(document.uri) is document:
            if document.answer and is_enough(document.answer):
                return document.answer
            await self._progress.wait()
        return Answer(Result())

    def _notify(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()

    def _start_again(self) -> None:
        self.stop()
        self._is_outdated = True
        self._work = asyncio.ensure_future(self._catch_up())

    async def _catch_up(self) -> None:
        while self._is_outdated:
            await asyncio.sleep(_PAUSE)
            self._is_outdated = False
            waiting = [*reversed(self.documents.values())]
            while waiting:
                await self._lint(waiting)

    async def _lint(self, waiting: list[Document]) -> None:
        """Take files off the list as they are done. If the process dies, that costs the one that it was at."""
        texts = {path: each.text.encode(errors="replace") for path, each in self.by_path.items()}
        child = None
        try:
            child = Child(Task(self._flags, texts, self._checked, [(each.path, each.is_cpp) for each in waiting]))
            while waiting:
                answer = await child.answer()
                self._take(waiting[0], answer)
                if not answer.pending:
                    self._show(waiting.pop(0), answer)
                elif not await child.has_answer(_PATIENCE):
                    self._show(waiting[0], answer)
        except (Died, OSError) as error:
            answer = trouble(waiting[0].path, str(error) if isinstance(error, Died) else f"is not linted: {error}")
            self._take(waiting[0], answer)
            self._show(waiting.pop(0), answer)
        finally:
            if child:
                child.stop()

    def _take(self, document: Document, answer: Answer) -> None:
        document.answer = answer
        if answer.checked:
            self._checked[document.path] = answer.checked
        self._notify()

    def _show(self, document: Document, answer: Answer) -> None:
        shown = [*diagnostics.of_result(answer.result, document, self.by_path, self._list_undecided)]
        shown += [each for each in document.shown if each.code in answer.pending]
        is_news = shown != document.shown or not (answer.pending or document.is_published)
        if is_news:
            document.shown, document.is_published = shown, True
            self._publish(document)
