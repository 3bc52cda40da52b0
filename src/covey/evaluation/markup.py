"""The HTML with which results display themselves in a notebook. Every text that it is given is escaped."""

from collections.abc import Mapping, Sequence
from html import escape


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def estimates(headings: Sequence[str], figures: Mapping[str, tuple[float, float]]) -> str:
    """A table of means and their standard errors."""
    rows = [(name, f"{mean:.3f}", f"{sem:.3f}") for name, (mean, sem) in figures.items()]
    head = "".join(f"<th>{escape(text)}</th>" for text in [*headings, "Standard error"])
    body = "".join("<tr>" + "".join(f"<td>{escape(text)}</td>" for text in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
