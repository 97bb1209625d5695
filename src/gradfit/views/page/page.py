"""The page, put together from its template, its script and its style sheet."""

import base64
import hashlib
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from gradfit.model.lessons import Working
from gradfit.views.html import model_html
from gradfit.views.page.sliders import Ladder, charts
from gradfit.views.plots.canvas import rendered
from gradfit.views.plots.evidence import Evidence
from gradfit.views.plots.panels import draw
from gradfit.views.printout import printout_of
from gradfit.views.worked.html import as_html
from gradfit.views.worked.lesson import lesson


@dataclass(frozen=True)
class Sliders:
    evidence: Evidence  # of the cost that the runs descend
    ladders: list[Ladder]  # on the columns as they are, then standardized; or only the fit's own run
    about: str
    first_rate: float | None = None
    standardized: bool = False


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def page(
    evidence: Evidence, panels: list[str], sliders: Sliders | None, working: Working | None, gaps: list[str]
) -> str:
    """`gaps` says what the page lacks, and why."""
    recorded = None
    if sliders is not None:
        side = int(sliders.standardized)
        rates = [run.rate for run in sliders.ladders[side].runs]
        first = rates.index(sliders.first_rate) if sliders.first_rate in rates else len(rates) // 4
        recorded = {
            "sides": [charts(sliders.evidence, ladder) for ladder in sliders.ladders],
            "side": side,
            "run": first,
        }
    script = _asset("page.js")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(_asset("page.html")).render(
        title=printout_of(evidence.model).title,
        model=model_html(evidence.model),
        pictures={name: _base64(rendered(draw(evidence, [name]), "png")) for name in panels},
        sliders=sliders,
        recorded=recorded,
        lesson=working and as_html(lesson(working)[1:]),
        gaps=gaps,
        style=_asset("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )
