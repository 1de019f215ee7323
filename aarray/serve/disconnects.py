"""Cancels a handler whose client has left. Only `receive` tells of that, so it is read ahead."""

from __future__ import annotations

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from aarray.serve.asgi import Message, Receive, Response, Scope, header
from aarray_engine import AarrayError

#: Reading ahead pauses past this, so that an upload still moves at its handler's pace.
_READ_AHEAD_BYTES = 1 << 16
_BYTES_PER_MESSAGE = 256  # So that empty messages count too.


class Watch:
    """Stands between one request's handler and the server's `receive`."""

    def __init__(self, scope: Scope, receive: Receive, response: Response) -> None:
        try:
            self._handler = asyncio.current_task()
        except RuntimeError:
            raise AarrayError("Middleware: cancel_on_disconnect needs asyncio") from None
        self._receive = receive
        self._response = response
        self._unread: deque[Message | Exception] = deque()
        self._unread_bytes = 0
        self._is_reading = True
        self._has_cancelled = self._has_returned = False
        self._outer_scopes = set(_cancel_scopes(self._handler))
        self._has_news = asyncio.Event()
        self._has_room = asyncio.Event()
        # The first `receive` tells such a client to send its body, which is the handler's choice.
        if (header(scope, b"expect") or b"").lower() != b"100-continue":
            self._has_room.set()

    async def run(self, handle: Callable[[Receive], Awaitable[None]]) -> bool:
        """Await `handle(receive)` in this task. False if the client's leaving cancelled it."""
        assert self._handler is not None
        earlier = self._handler.cancelling()
        reader = asyncio.create_task(self._read_ahead(self._handler), name="aarray disconnects")
        try:
            await handle(self._next_message)
        except asyncio.CancelledError:
            if not self._has_cancelled or self._handler.cancelling() > earlier + 1:
                raise
            return False
        finally:
            self._has_returned = True
            reader.cancel()
            if self._has_cancelled:
                self._handler.uncancel()
        return True

    async def _read_ahead(self, handler: asyncio.Task[object]) -> None:
        expects_body = True
        try:
            await self._has_room.wait()
            while True:
                message = await self._receive()
                self._keep(message)
                if message["type"] == "http.disconnect":
                    self._cancel(handler)
                    return
                if not expects_body:  # Nothing but a disconnect may follow the body.
                    return
                expects_body = message.get("more_body", False)
                if expects_body and self._unread_bytes > _READ_AHEAD_BYTES:
                    self._has_room.clear()
                    await self._has_room.wait()
        except Exception as error:
            self._unread.append(error)
        finally:
            self._is_reading = False
            self._has_news.set()

    def _cancel(self, handler: asyncio.Task[object]) -> None:
        """Cancel the handler at its first `await` outside anyio's shields.

        A cancel scope would respect them too, but would cancel every later `await` of the clean-up.
        """
        if self._has_returned or self._response.is_complete:
            return
        if not any(scope.shield for scope in set(_cancel_scopes(handler)) - self._outer_scopes):
            self._has_cancelled = handler.cancel()
        # Either callback comes right after the handler's next step.
        elif (awaited := getattr(handler, "_fut_waiter", None)) is not None:
            awaited.add_done_callback(lambda _: self._cancel(handler))
        else:
            handler.get_loop().call_soon(self._cancel, handler)

    def _keep(self, message: Message) -> None:
        self._unread.append(message)
        self._unread_bytes += _size(message)
        self._has_news.set()

    async def _next_message(self) -> Message:
        """Gives a kept message without suspending, as Starlette's `is_disconnected` needs."""
        while not self._unread:
            if not self._is_reading:
                return await self._receive()
            self._has_room.set()
            self._has_news.clear()
            await self._has_news.wait()
        message = self._unread[0]
        if isinstance(message, Exception):
            self._unread.popleft()
            raise message
        if message["type"] != "http.disconnect":  # That one stays, for every later call.
            self._unread.popleft()
            self._unread_bytes -= _size(message)
            if self._unread_bytes <= _READ_AHEAD_BYTES:
                self._has_room.set()
        return message


def _cancel_scopes(task: asyncio.Task[object] | None) -> Iterator[Any]:
    """The cancel scopes that `task` is in. anyio has no public way to ask about another task's."""
    states = getattr(sys.modules.get("anyio._backends._asyncio"), "_task_states", {})
    scope = getattr(states.get(task), "cancel_scope", None)
    while scope is not None:
        yield scope
        scope = getattr(scope, "_parent_scope", None)


def _size(message: Message) -> int:
    return len(message.get("body", b"")) + _BYTES_PER_MESSAGE
