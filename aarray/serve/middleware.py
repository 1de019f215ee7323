"""`Middleware`: overload, disconnects and shutdown, for any ASGI application."""

from __future__ import annotations

import contextlib
import logging
import re
import threading
import traceback
from collections.abc import Callable

import aarray_engine as engine
from aarray.core import callables
from aarray.serve import options
from aarray.serve.asgi import App, Message, Receive, Response, Scope, Send
from aarray.serve.disconnects import Watch

logger = logging.getLogger("aarray")

_CLIENT_LEFT = 499  # nginx's status for it.
_PREDICATE = "a plain function of the scope"
_HTTP_KEYS = ("method", "path", "raw_path", "query_string", "headers", "scheme", "client", "server")


class Middleware:
    """ASGI middleware that answers overload with 503, and finishes pending saves at shutdown.

    An `OverloadedError` becomes 503, and so does an `ExceptionGroup` of them. A group that holds
    another error too, or an error after the response has begun, is raised as it is. Request
    bodies, streaming responses, background tasks and WebSockets pass through.

    In Starlette and FastAPI, install it with ``app.add_middleware``. From outside, their own error
    layer would answer with 500 first. A mounted application has such a layer too, so needs its own.

    Parameters
    ----------
    app : callable
        The ASGI application.
    cancel_on_disconnect : bool or callable, default False
        Whether to cancel a handler whose client leaves before the response is complete, or a plain
        function that decides it from the scope. It needs asyncio. Outer middleware sees the status
        499 if no response had begun.
    retry_after : int, default 1
        The whole seconds in the ``Retry-After`` header of a 503.
    max_in_flight : int, optional
        A request beyond this many, in this process, gets 503 with its body unread. A request
        counts until the application returns, and WebSockets do not count. These refusals are not
        in `stats`.
    exempt : callable, optional
        A plain function of the scope. A request for which it is true is neither counted towards
        ``max_in_flight`` nor refused.

    Raises
    ------
    TypeError, ValueError
        If an option is invalid, or if ``exempt`` is given without ``max_in_flight``.

    Notes
    -----
    ASGI reports a disconnect only after the request's body. The middleware reads about 64 KiB ahead
    of the handler, so it does not notice one behind a larger body that the handler has not read.
    With ``Expect: 100-continue``, it starts when the handler first reads.

    The lifespan's shutdown waits for pending saves, those of the application's own shutdown code
    included. If one of them fails and nobody has seen that, the shutdown is reported as failed.

    For an application with no lifespan, the middleware answers the server itself. That is one
    which, before its first ``receive``, returns or raises one of these:

    - an error whose text has the word "lifespan" or "scope", as Django's has;
    - an `AssertionError`, a `NotImplementedError`, or a `KeyError` for a key of an HTTP scope,
      unless the application has added to the scope, as Starlette does before it builds its
      middleware.

    Any other error is a failed start. It is logged and raised to the server, which stops if it
    requires a lifespan, as uvicorn does with ``--lifespan on``.
    """

    def __init__(
        self,
        app: App,
        *,
        cancel_on_disconnect: bool | Callable[[Scope], bool] = False,
        retry_after: int = 1,
        max_in_flight: int | None = None,
        exempt: Callable[[Scope], bool] | None = None,
    ) -> None:
        if not callable(app):
            raise TypeError(f"Middleware: app must be an ASGI application, not {app!r}")
        cancels = cancel_on_disconnect
        if not isinstance(cancels, bool):
            wanted = f"a bool or {_PREDICATE}"
            callables.require_plain("Middleware", "cancel_on_disconnect", cancels, wanted)
        seconds = options.at_least(0, "Middleware", "retry_after", retry_after)
        if exempt is not None:
            callables.require_plain("Middleware", "exempt", exempt, _PREDICATE)
            if max_in_flight is None:
                raise ValueError("Middleware: exempt has no effect without max_in_flight")
        self.app = app
        self._places = None
        if max_in_flight is not None:  # Nothing waits on it, so it serves any loop on any thread.
            count = options.at_least(1, "Middleware", "max_in_flight", max_in_flight)
            self._places = threading.Semaphore(count)
        self._exempt = exempt or (lambda scope: False)
        self._cancels = cancels if callable(cancels) else lambda scope: cancels
        self._retry_after = (b"retry-after", b"%d" % seconds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve one connection.

        Parameters
        ----------
        scope, receive, send
            What an ASGI server passes to an application.
        """
        if scope["type"] == "http":
            await self._admit(scope, receive, Response(scope, send))
        elif scope["type"] == "lifespan":
            await self._lifespan(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, response: Response) -> None:
        if self._places is None or self._exempt(scope):
            await self._request(scope, receive, response)
        elif self._places.acquire(blocking=False):
            try:
                await self._request(scope, receive, response)
            finally:
                self._places.release()
        else:
            await self._refuse(response)

    async def _refuse(self, response: Response) -> None:
        await response.send_text(503, b"Service Unavailable", self._retry_after)

    async def _request(self, scope: Scope, receive: Receive, response: Response) -> None:
        async def handle(receive: Receive) -> None:
            await self.app(scope, receive, response.send)

        try:
            if not self._cancels(scope):
                await handle(receive)
            elif not await Watch(scope, receive, response).run(handle) and not response.has_started:
                # For outer layers, which count a missing response as an error.
                with contextlib.suppress(OSError):  # How servers may refuse a closed connection.
                    await response.send_text(_CLIENT_LEFT, b"")
        except Exception as error:
            if response.has_started or not _is_overload(error):
                raise
            await self._refuse(response)

    async def _lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        takes_part, keys = False, set(scope)

        async def noting() -> Message:
            nonlocal takes_part
            takes_part = True
            return await receive()

        async def after_saves(message: Message) -> None:
            # A server may then die by its signal, so that no exit handler runs.
            if message["type"] in ("lifespan.shutdown.complete", "lifespan.shutdown.failed"):
                message = await _once_saved(message)
            await send(message)

        try:
            await self.app(scope, noting, after_saves)
        except Exception as error:
            if takes_part:
                raise
            if not _declines_lifespan(error, took_scope=scope.keys() > keys):
                # A server may take this for a lack of lifespan support, and go on without a word.
                logger.exception(
                    "The application failed to start, so shutdown will not wait for saves. "
                    "If it only has no lifespan, have it return for that scope."
                )
                raise
            logger.info("The application declined the lifespan protocol: %r", error)
        if not takes_part:
            for stage in ("startup", "shutdown"):
                await receive()
                await after_saves({"type": f"lifespan.{stage}.complete"})


def _declines_lifespan(error: Exception, took_scope: bool) -> bool:
    """ASGI lets an application decline with any error, so only custom tells it from a failure."""
    if re.search(r"\b(lifespan|scope)\b", str(error), re.IGNORECASE):
        return True
    expects_http = isinstance(error, KeyError) and any(key in _HTTP_KEYS for key in error.args)
    return not took_scope and (
        expects_http or isinstance(error, AssertionError | NotImplementedError)
    )


async def _once_saved(message: Message) -> Message:
    """The message that ends the lifespan: a failure, if a save failed and nobody saw that."""
    try:
        await engine.wait_for_saves()
    except Exception as error:
        text = message.get("message", "") + "".join(traceback.format_exception_only(error))
        return {"type": "lifespan.shutdown.failed", "message": text}
    return message


def _is_overload(error: BaseException) -> bool:
    """A group that holds another error too is not: a 503 would hide that one."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_overload, error.exceptions))
    return isinstance(error, engine.OverloadedError)
