"""SET, RESET and SHOW of a session's settings."""

from __future__ import annotations

from sqlglot import exp

from oarlock.serve._errors import RequestError, UnsupportedError
from oarlock.serve._log import quoted
from oarlock.serve._requests import Session
from oarlock.serve._store.search import EFFORT_SETTINGS

_USE_INDEX = "vector.use_index"
_OTHER_NAMES = {"ivfflat.probes": "ivf.probes"}
_TRUTHS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
_MOST_EFFORT = 100_000


def _known(name: str) -> str:
    names = sorted({*EFFORT_SETTINGS.values(), _USE_INDEX})
    if (name := _OTHER_NAMES.get(name, name)) not in names:
        raise RequestError(f"there is no setting {quoted(name)}; there are {', '.join(names)}")
    return name


def show_setting(session: Session, name: str) -> str:
    if _known(name) == _USE_INDEX:
        return str(session.uses_index).lower()
    return str(session.efforts.get(_known(name), "default"))


def reset_setting(session: Session, name: str) -> None:
    if _known(name) == _USE_INDEX:
        session.uses_index = True
    session.efforts.pop(_known(name), None)


def set_setting(session: Session, tree: exp.Set) -> None:
    items = tree.expressions
    if len(items) != 1 or not isinstance(items[0].this, exp.EQ):
        raise RequestError("syntax error: the form is SET name = value")
    if (scope := items[0].text("kind").upper()) not in ("", "SESSION"):
        raise UnsupportedError(f"there is no SET {scope}: a setting lasts for its connection")
    target, value = items[0].this.this, items[0].this.expression
    name = _known(".".join(each.name for each in getattr(target, "parts", [target])).lower())
    text = (value.name if value.is_string else value.sql()).strip('"').lower()
    if text == "default":
        reset_setting(session, name)
    elif name == _USE_INDEX:
        if text not in _TRUTHS:
            raise RequestError(f"{name} is true or false, not {quoted(text)}")
        session.uses_index = _TRUTHS[text]
    elif text.isdecimal() and 1 <= float(text) <= _MOST_EFFORT:
        session.efforts[name] = int(text)
    else:
        raise RequestError(f"{name} is a number from 1 to {_MOST_EFFORT:,}, not {quoted(text)}")
