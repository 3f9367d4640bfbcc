"""Stops a sweep from a background thread."""

import signal
import threading


def interrupt_main_thread() -> None:
    """Raises KeyboardInterrupt in the main thread, even if it is blocked in a system call."""
    # A shell's background job ignores SIGINT, but the command line handles SIGTERM in the same way.
    handles_sigterm = signal.getsignal(signal.SIGTERM) is signal.default_int_handler
    thread_id = threading.main_thread().ident
    assert thread_id is not None
    signal.pthread_kill(thread_id, signal.SIGTERM if handles_sigterm else signal.SIGINT)
