"""MLflow's web application behind a token, served in this process so that none is orphaned."""

import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from urllib.parse import quote

import jinja2
import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tracking.runs import internals
from tracking.runs.store import Store, silence_mlflow

HOST = "127.0.0.1"

_HEADERS = [
    # The browser restricts the page to this server, whatever a later MLflow version adds to it.
    ("Content-Security-Policy", "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"),
    ("Referrer-Policy", "same-origin"),
]
_FORBIDDEN_MESSAGE = (
    "This address has no valid access token. Open the link that `cla-sweep ui` printed: "
    "each launch has a new token.\n"
)
# A redirect would not do: MLflow rewrites its address, and then drops the layout on a reload.
_SWEEP_PAGE = """<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{{ name }}</title>
<base href="../"><script>localStorage[{{ assistant_key | tojson }}] = true</script>
<body style="margin: 0; height: 100vh; display: flex; flex-direction: column; font: 14px system-ui">
<nav style="padding: 8px 16px; display: flex; gap: 20px"><b>{{ name }}</b>
{% for text, path in links.items() %}<a href="{{ path }}" target="_blank">{{ text }}</a>{% endfor %}
</nav>{% if links %}
<iframe title="MLflow" src="{{ links.values() | first }}" style="flex: 1; border: 0"></iframe>
{% else %}<meta http-equiv="refresh" content="3"><p style="margin: 16px">{{ message }}{% endif %}"""

LinkResolver = Callable[[str], Mapping[str, str]]
"""Returns the current relative URLs of the named sweep by link text. The first is displayed."""


def serve_ui(
    store: Store, listener: socket.socket, resolve: LinkResolver, on_ready: Callable[[str], None]
) -> None:
    """Serves MLflow at `/TOKEN/`, and each sweep at `/TOKEN/sweeps/NAME`, until SIGINT or SIGTERM.

    The token is a path prefix and not a cookie, because browsers send a host's cookies to all of
    its ports, including those on which other accounts listen. MLflow's page uses relative URLs
    and its client accepts a URI with a path, so both send the prefix with every request.

    Args:
        resolve: Called for every request of a sweep's page, one call at a time.
        on_ready: Receives the base URL, which ends in a new token.
    """
    silence_mlflow()
    application = internals.load_application(store.uri, store.artifact_root or "")
    token, resolver_lock = secrets.token_hex(24), threading.Lock()

    def render_sweep_page(name: str) -> HTMLResponse:
        try:
            with resolver_lock:
                links, message = resolve(name), "The sweep has no runs in MLflow yet."
        except Exception as error:
            links, message = {}, str(error)
        html = jinja2.Template(_SWEEP_PAGE, autoescape=True).render(
            name=name, links=links, message=message, assistant_key=internals.ASSISTANT_SHOWN_KEY
        )
        return HTMLResponse(html, headers={"Cache-Control": "no-store"})

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        segment, slash, remainder = scope["path"].removeprefix("/").partition("/")
        path = slash + remainder
        handler: ASGIApp = application
        if not secrets.compare_digest(segment.encode(errors="replace"), token.encode()):
            handler = PlainTextResponse(_FORBIDDEN_MESSAGE, status_code=403)
        elif not path:
            handler = RedirectResponse(f"/{token}/")
        elif path.startswith(internals.ASSISTANT_API):
            handler = PlainTextResponse("", status_code=404)
        elif path.startswith("/sweeps/"):
            handler = await run_in_threadpool(render_sweep_page, path.removeprefix("/sweeps/"))
        await handler({**scope, "path": path, "raw_path": quote(path).encode()}, receive, send)

    config = uvicorn.Config(
        route_request,
        ws="none",
        lifespan="off",  # MLflow's start-up hooks serve only its assistant and its jobs.
        log_level="critical",
        headers=_HEADERS,
        timeout_graceful_shutdown=2,
    )
    on_ready(f"http://{HOST}:{listener.getsockname()[1]}/{token}")
    uvicorn.Server(config).run([listener])
