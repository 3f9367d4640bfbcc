"""Compiles users' Numba functions with `nogil=True`.

An endless loop that holds the GIL would also block the threads that handle `timeout` and Ctrl-C.
"""

import functools

from numba.core import event

from sweeps.usercode.sources import is_local


class _NogilListener(event.Listener):
    """Sets `nogil` on a user's function while it is compiled, unless its decorator has set it."""

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        function, options = dispatcher.py_func, getattr(dispatcher, "targetoptions", {})
        # Numba warns about `nogil` in a function that runs Python code.
        is_native = options.get("nopython") and "objmode" not in function.__code__.co_names
        if is_native and "nogil" not in options and is_local(function.__module__):
            options["nogil"] = compilation.data["has_added_nogil"] = True

    def on_end(self, compilation: event.Event) -> None:
        if compilation.data.get("has_added_nogil"):
            del compilation.data["dispatcher"].targetoptions["nogil"]


@functools.cache
def register_nogil_listener() -> None:
    """Applies `nogil=True` to every later compilation of user code in this process."""
    event.register("numba:compile", _NogilListener())
