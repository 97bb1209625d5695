"""A page as one piece of HTML, with its style sheet, its scripts and Plotly inside it."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from gradfit.messages import plain


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _printable(value: Any) -> Any:
    """Jinja escapes markup, but not control characters. What is marked as safe is not exactly a `str`."""
    return plain(value) if type(value) is str else value


def _permit(script: str) -> str:
    """What lets this script, and no other, pass the page's content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def render(page: str, charts: bool = True, **values: Any) -> str:
    """Fill the template `page`.html, and give it the script `page`.js."""
    own = "\n".join(['"use strict";', _asset("charts.js"), _asset(f"{page}.js")])
    scripts = [get_plotlyjs(), own] if charts else [own]
    environment = Environment(
        loader=PackageLoader("gradfit.views", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=_printable,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(f"{page}.html").render(
        style=_asset("page.css"), scripts=scripts, permits=" ".join(map(_permit, scripts)), **values
    )
