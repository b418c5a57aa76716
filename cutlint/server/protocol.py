"""The messages of the Language Server Protocol."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable
from contextlib import suppress

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from cutlint import __version__
from cutlint.errors import UsageError
from cutlint.run import registry
from cutlint.run.settings import Settings
from cutlint.server import actions, diagnostics
from cutlint.server.documents import Document
from cutlint.server.linter import Linter

_LANGUAGES = ("cpp", "cuda", "cuda-cpp")
_NEVER_READ = re.compile(
    r"/\.git/|\.(?:o|obj|a|so|d|pyc|log|tmp|sw.)\Z|~\Z"
)  # a build or an editor keeps writing these
_MOST_HOVERS = 6  # kernels and ids at one place


class Server(LanguageServer):
    def __init__(self, flags: Settings, list_undecided: bool) -> None:
        # Whole texts: pygls would apply a partial change by lines that a form feed ends too.
        super().__init__("cutlint", __version__, types.TextDocumentSyncKind.Full)
        self.linter = Linter(flags, list_undecided, self._publish)
        self.was_shut_down = False

    def _publish(self, document: Document) -> None:
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(document.uri, document.shown, document.version)
        )


def serve(flags: Settings, list_undecided: bool) -> int:
    """Talk to an editor on standard input and output. As the protocol says, the status is 0 only after `shutdown`."""
    registry.selected(flags.select or (), flags.ignore, flags.extend_select)  # a wrong flag is said at once
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a plugin prints must not get into the protocol
    for rule_id in registry.installed():
        with suppress(UsageError):
            registry.load(rule_id)  # here, and not again for each edit
    server = Server(flags, list_undecided)
    for method, handler in _HANDLERS.items():
        server.feature(method, _OPTIONS.get(method))(handler)
    server.start_io(incoming, outgoing)
    return 0 if server.was_shut_down else 1


def _initialized(ls: Server, params: types.InitializedParams) -> None:
    workspace = ls.client_capabilities.workspace
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        # All files: any can be included, and a configuration can name any as its baseline.
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher("**/*")])
        watch = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        ls.client_register_capability(types.RegistrationParams([watch]))


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    if path := to_fs_path(item.uri):
        is_cpp, codec = item.language_id in _LANGUAGES, ls.workspace.position_codec
        ls.linter.put(Document(item.uri, os.path.realpath(path), item.text, item.version, is_cpp, codec))


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    if before := ls.linter.documents.get(params.text_document.uri):
        text, version = ls.workspace.get_text_document(before.uri).source, params.text_document.version
        ls.linter.put(dataclasses.replace(before, text=text, version=version, answer=None, is_published=False))


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.linter.close(params.text_document.uri)


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.linter.look_again()


def _changed_on_disk(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    if not all(_NEVER_READ.search(each.uri) for each in params.changes):
        ls.linter.look_again()


async def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    document = ls.linter.documents.get(params.text_document.uri)
    if not document or types.CodeActionKind.QuickFix not in (params.context.only or ["quickfix"]):
        return []
    rules = {each.code for each in params.context.diagnostics if each.source == diagnostics.SOURCE}
    answer = await ls.linter.answer(document, lambda answer: rules.isdisjoint(answer.pending))
    first, last = params.range.start.line + 1, params.range.end.line + 1
    found = [each for each in answer.result.findings if each.location.line <= last]
    return [
        action
        for each in found
        if first <= each.location.end_line
        for action in actions.offered(each, document, diagnostics.of_finding(each, document, ls.linter.by_path))
    ]


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    document = ls.linter.documents.get(params.text_document.uri)
    if document is None:
        return None
    answer = await ls.linter.answer(document, lambda answer: answer.hovers is not None)
    placed = [(document.range(place), text) for place, text in answer.hovers or []]
    under = [(place, text) for place, text in placed if place.start <= params.position < place.end]
    if not under:
        return None
    texts = [*dict.fromkeys(text for _, text in under)]
    more = [f"and {len(texts) - _MOST_HOVERS} more: see cutlint --barriers"] * (len(texts) > _MOST_HOVERS)
    content = types.MarkupContent(types.MarkupKind.PlainText, "\n\n".join([*texts[:_MOST_HOVERS], *more]))
    return types.Hover(content, under[0][0])


def _shut_down(ls: Server, params: None) -> None:
    ls.was_shut_down = True
    ls.linter.stop()


_HANDLERS: dict[str, Callable[..., object]] = {
    types.INITIALIZED: _initialized,
    types.TEXT_DOCUMENT_DID_OPEN: _opened,
    types.TEXT_DOCUMENT_DID_CHANGE: _changed,
    types.TEXT_DOCUMENT_DID_CLOSE: _closed,
    types.TEXT_DOCUMENT_DID_SAVE: _saved,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES: _changed_on_disk,
    types.TEXT_DOCUMENT_CODE_ACTION: _code_actions,
    types.TEXT_DOCUMENT_HOVER: _hover,
    types.SHUTDOWN: _shut_down,
}
_OPTIONS = {types.TEXT_DOCUMENT_CODE_ACTION: types.CodeActionOptions([types.CodeActionKind.QuickFix])}
