"""The page as one file. Its policy lets only its own script and style run."""

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from string import Template

_SCRIPTS = ("dom", "source", "charts", "events", "panels", "status", "run", "compare", "main")


def page(report: object = None) -> str:
    """Build the page's HTML. With `report`, it holds its data and may fetch nothing."""
    data = as_json(report).replace("<", r"\u003c")  # so nothing in it can end its element
    return Template(_static("page.html")).substitute(
        policy=policy(served=report is None), style=_static("page.css"), script=_script(), data=data
    )


def as_json(value: object) -> str:
    """JSON that a browser can parse. A model may have sent NaN, which Python lets through."""
    try:
        return json.dumps(value, default=vars, separators=(",", ":"), allow_nan=False)
    except ValueError:
        return as_json(json.loads(json.dumps(value, default=vars), parse_constant=str))


def policy(served: bool) -> str:
    return "; ".join(
        (
            "default-src 'none'",
            f"script-src {_hash(_script())}",
            f"style-src {_hash(_static('page.css'))}",
            "connect-src 'self'" if served else "connect-src 'none'",
            "img-src data:",
            "base-uri 'none'",
            "form-action 'none'",
            "require-trusted-types-for 'script'",
        )
    )


def _script() -> str:
    return "\n".join(['"use strict";', *(_static(f"{name}.js") for name in _SCRIPTS)])


@cache
def _static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
