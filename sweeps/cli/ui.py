"""`cla-sweep ui` and `cla-sweep sync`."""

import contextlib
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from sweeps.cli.options import DEFAULT_DIR, Directory
from sweeps.errors import SweepError, UserError

if TYPE_CHECKING:
    from sweeps.record import Record

_DEFAULT_PORT = 5000

OptionalName = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="The sweep; by default all of them.")
]


def ui(
    name: OptionalName = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="P", help="By default 5000, or else any free one."),
    ] = None,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Start the MLflow UI on loopback and print the link to a sweep's leading runs."""
    from tracking.runs.server import HOST, serve_ui
    from tracking.runs.store import Store

    store = Store.from_environment(directory)
    if not store.is_database:
        links = _refresh_links(_sync_newest(name, directory))
        print(f"{store.redacted_uri}/{links.pop('Leaders', '')}")
        for text, path in links.items():
            _print_notice(f"{text}: {store.redacted_uri}/{path}")
        return
    with _open_listener(HOST, port) as listener, contextlib.suppress(KeyboardInterrupt):
        record = _sync_newest(name, directory)

        def resolve_links(sweep_name: str) -> dict[str, str]:
            return _refresh_links(_sync_newest(sweep_name, directory))

        def print_link(base_url: str) -> None:
            print(f"{base_url}/sweeps/{quote(record.directory.name)}", flush=True)
            _print_notice("MLflow is serving this link. Ctrl-C stops it.")

        _refresh_links(record)
        serve_ui(store, listener, resolve_links, print_link)


def sync(name: OptionalName = None, directory: Directory = DEFAULT_DIR) -> None:
    """Bring MLflow up to the sweeps' records, and print each winner's model URI."""
    from sweeps.reporting.mirror.privacy import describe_omissions
    from tracking.runs.store import Store

    uris, errors = _sync_sweeps(name, directory)
    store = Store.from_environment(directory)
    for record, uri in uris.items():
        is_finished = record.state == "finished"
        print(
            ("" if name else f"{record.directory.name}: ")
            + (uri or ("no model" if is_finished else "no model yet"))
        )
    _print_notice(f"Tracking URI: {store.redacted_uri}")
    for notice in filter(None, (describe_omissions(record, store) for record in uris)):
        _print_notice(notice)
    if errors:
        raise typer.Exit(2 if isinstance(errors[0], UserError) else 1)


def _sync_sweeps(
    name: str | None, directory: Path
) -> tuple[dict[Record, str | None], list[Exception]]:
    """Returns the model URI of each sweep that was synchronised, and the others' errors."""
    from sweeps.record import Record
    from sweeps.reporting.mirror import sync_sweep

    records = Record.list_all(directory) if name is None else []
    uris, errors = {}, list[Exception]()
    for record in records or [Record.from_name(name or "", directory)]:
        try:
            uris[record] = sync_sweep(record)
        except (UserError, SweepError) as error:
            errors.append(error)
    if not uris:
        raise errors[0]
    for skipped_error in errors:
        _print_notice(f"Left out: {skipped_error}")
    return uris, errors


def _sync_newest(name: str | None, directory: Path) -> Record:
    return max(_sync_sweeps(name, directory)[0], key=lambda record: record.manifest.created)


def _refresh_links(record: Record) -> dict[str, str]:
    """Returns the sweep's links, after updating the report to which one of them leads."""
    from sweeps.reporting import mirror
    from sweeps.reporting.staleness import has_current_report

    if record.state == "finished" and not has_current_report(record):
        from sweeps.reporting.report import build_page

        with contextlib.suppress(UserError):  # The runs can be shown without the sweep's data.
            page = build_page(record)
            mirror.attach_report(record, page, page.to_html().encode(), notify=_print_notice)
    return mirror.list_links(record)


def _print_notice(message: str) -> None:
    print(message, file=sys.stderr)


def _open_listener(host: str, port: int | None) -> socket.socket:
    try:
        return socket.create_server((host, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((host, 0))
        reason = error.strerror or ""
        raise UserError(
            f"cannot listen on port {port}: {reason.partition(' (')[0]}; choose another with --port"
        ) from None
