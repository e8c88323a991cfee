"""Tells long work which thread can be stopped by Ctrl-C."""

import os
import threading

from oarlock import _native


def announce_main_thread() -> None:
    _native.set_main_thread(threading.main_thread().ident or 0)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _native.set_main_thread(threading.get_ident()))
