"""One HTML file with tables and charts, which needs no network. It takes the optional extra `html`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from vcpolicy.errors import InputError

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#f0e442")
"""Okabe and Ito's, which readers with any colour vision can tell apart."""


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]
    """The first is the heading."""
    title: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    series: Mapping[str, tuple[Sequence[str | float], Sequence[float | None]]]
    """By name, the values along x and along y. A name has one colour throughout the page."""
    style: Literal["bars", "lines", "steps"] = "bars"
    x_title: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()


def check_page(path: Path) -> None:
    """Call before the work, so that none is done for a page that cannot be written."""
    if not (find_spec("plotly") and find_spec("jinja2")):
        raise InputError.at("", "--html needs Plotly and Jinja: pip install '.[html]' in vcpolicy's checkout")
    if not path.parent.is_dir():
        raise InputError.at(str(path), "its folder does not exist")


def _label(value: Any) -> Any:
    """Plotly reads tags in its labels."""
    return escape(value, quote=False) if isinstance(value, str) else value


def _figure(chart: Chart, colours: dict[str, str]) -> Any:
    from plotly import graph_objects

    figure = graph_objects.Figure()
    for name, (xs, ys) in chart.series.items():
        colour = colours.setdefault(name, _COLOURS[len(colours) % len(_COLOURS)])
        trace = {"name": _label(name), "x": [_label(x) for x in xs], "y": list(ys), "marker_color": colour}
        if chart.style == "bars":
            figure.add_bar(**trace, texttemplate="%{y:.4~g}")
        else:
            figure.add_scatter(**trace, mode="lines", line_shape="hv" if chart.style == "steps" else "linear")
    return figure.update_layout(
        template="simple_white",
        height=300,
        margin={"l": 10, "r": 10, "t": 10, "b": 10},
        showlegend=True,
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        xaxis={"title": _label(chart.x_title), "type": "category" if chart.style == "bars" else "-"},
        yaxis={"rangemode": "nonnegative", "showgrid": True},
    )


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    from jinja2 import Environment
    from plotly.offline import get_plotlyjs

    colours: dict[str, str] = {}

    def drawn(chart: Chart) -> Any:
        config = {"displayModeBar": False, "responsive": True}
        return _figure(chart, colours).to_html(full_html=False, include_plotlyjs=False, config=config)

    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    page = template.render(title=title, sections=sections, drawn=drawn, plotly=get_plotlyjs())
    path.write_text(page, encoding="utf-8", errors="replace")
