"""An editor for the tests: pygls's client, talking to `cutlint --server` in another process."""

import asyncio
import os
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from samples import COMMAND

SECONDS = 60
WATCHING = types.WorkspaceClientCapabilities(
    did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
)


def uri(name):
    return Path(name).absolute().as_uri()


class Editor:
    def __init__(self, *flags, encodings=None):
        self.published, self.registered, self.texts, self.versions = [], [], {}, {}
        self._loop = asyncio.new_event_loop()
        self._read = {}
        self.client = LanguageClient("editor", "1")
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.append(params))
        self.client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: self.registered.append(params))
        self.wait(self.client.start_io(*COMMAND, "--server", *flags))
        self.process = self.client._server
        general = types.GeneralClientCapabilities(position_encodings=encodings)
        hello = types.InitializeParams(
            types.ClientCapabilities(WATCHING, general=general), os.getpid(), root_uri=uri(".")
        )
        self.wait(self.client.initialize_async(hello))
        self.client.initialized(types.InitializedParams())

    def wait(self, coroutine):
        return self._loop.run_until_complete(asyncio.wait_for(coroutine, SECONDS))

    def until(self, question):
        async def poll():
            while not (answer := question()):
                await asyncio.sleep(0.01)
            return answer

        return self.wait(poll())

    def quit(self):
        if self.process.returncode is None:
            self.wait(self.client.shutdown_async(None))
            self.client.exit(None)
        self.wait(self.client.stop())
        self._loop.close()
        return self.process.returncode

    def type(self, name, text, language="cuda"):
        """Open a file with this text, or change it."""
        self.texts[name], self.versions[name] = text, self.versions.get(name, 0) + 1
        if self.versions[name] == 1:
            item = types.TextDocumentItem(uri(name), language, 1, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            document = types.VersionedTextDocumentIdentifier(self.versions[name], uri(name))
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def close(self, name):
        del self.versions[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri(name))))

    def write(self, name, text):
        """Change a file on disk, as another program would, and tell the server."""
        Path(name).write_text(text)
        event = types.FileEvent(uri(name), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    def next(self, name):
        """The next diagnostics that come for a file."""
        read = self._read[name] = self._read.get(name, -1) + 1
        return list(
            self.until(lambda: [each for each in self.published if each.uri == uri(name)][read:])[0].diagnostics
        )

    def rules(self, name):
        return [each.code for each in self.next(name)]

    def actions(self, name, diagnostic):
        context = types.CodeActionContext([diagnostic])
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri(name)), diagnostic.range, context)
        return self.wait(self.client.text_document_code_action_async(params))

    def apply(self, name, action):
        lines = [each.encode("utf-16-le") for each in self.texts[name].split("\n")]
        for edit in sorted(action.edit.changes[uri(name)], key=lambda each: each.range.start, reverse=True):
            start, end = edit.range.start, edit.range.end
            before, after = lines[start.line][: 2 * start.character], lines[end.line][2 * end.character :]
            lines[start.line : end.line + 1] = [before + edit.new_text.encode("utf-16-le") + after]
        self.type(name, "\n".join(each.decode("utf-16-le") for each in lines))

    def hover(self, name, word):
        """What is said over the first place of a word."""
        before = self.texts[name][: self.texts[name].index(word)]
        position = types.Position(before.count("\n"), len(before.rpartition("\n")[2]))
        params = types.HoverParams(types.TextDocumentIdentifier(uri(name)), position)
        found = self.wait(self.client.text_document_hover_async(params))
        return found and found.contents.value
