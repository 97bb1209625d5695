"""A document as LaTeX, which pdflatex compiles with its standard packages."""

import re

from gradfit.views.layout import tex
from gradfit.views.layout.document import (
    Document,
    Equations,
    Heading,
    Items,
    Matrices,
    Numbered,
    PageBreak,
    Part,
    Table,
    inline,
)

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage{amsmath,graphicx}
\usepackage[margin=2.2cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\renewcommand{\arraystretch}{1.15}
\allowdisplaybreaks
\newcommand{\fitted}[1]{\begin{center}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}\end{center}}
\begin{document}"""
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "[": "{[}",  # after \item or \\, this and the next two would be read as an argument
    "]": "{]}",
    "*": "{*}",
    "²": r"\textsuperscript{2}",
}
_UNSET = re.compile("[^ -~¡-ÿĀ-ĥĨ-ķĹ-ľŁ-ňŊ-ťŨ-ž€–—‘’“”…]")  # pdflatex stops at a character that it has no glyph for
_SECTIONS = ("section", "subsection", "subsubsection")
_LONGEST_CELL = 200  # TeX cannot measure a box wider than about 5 metres
_FIGURE = re.compile(r"(\(?-?\d+(?:\.\d+)?(?:e[+-]\d\d+)?\)?)(\**)")  # perhaps in parentheses, or with stars


def as_latex(document: Document) -> str:
    source = "\n\n".join([_PREAMBLE, *map(_part, filter(None, document)), r"\end{document}"])
    return source.replace("\n\n\\begin{align", "\n\\begin{align")  # a blank line would add space above a formula


def escaped(text: str) -> str:
    return inline(text, _words, tex.in_dollars)


def _words(text: str) -> str:
    text = _UNSET.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(str.maketrans(_ESCAPES)))  # -- and ,, are ligatures


def _cell(text: str) -> str:
    if match := _FIGURE.fullmatch(text):
        figure, stars = match.groups()
        return f"${tex.formula(figure)}{stars and f'{{}}^{{{stars}}}'}$"
    return escaped(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}...")


def table_lines(table: Table) -> list[str]:
    """The header, and then each row."""
    return [" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows)]


def _part(part: Part) -> str:
    match part:
        case Heading(text, level):
            return rf"\{_SECTIONS[level - 1]}*{{{escaped(text)}}}"
        case Items(items, title):
            kind = "enumerate" if isinstance(part, Numbered) else "itemize"
            lines = [
                rf"\begin{{{kind}}}\raggedright",
                *(rf"\item {escaped(item)}" for item in items),
                rf"\end{{{kind}}}",
            ]
            return "\n".join([escaped(title), *lines * bool(items)]).strip()
        case Table(header, _, caption):
            names, *rows = table_lines(part)
            opening = rf"\fitted{{\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
            return "\n".join([opening, names + r" \hline", *rows, r"\end{tabular}}" + escaped(caption)])
        case PageBreak():
            return r"\newpage"
        case Equations():
            return f"\\begin{{align*}}\n{tex.aligned(part)}\n\\end{{align*}}"
        case Matrices():
            return rf"\fitted{{$\displaystyle {tex.matrices(part)}$}}"
    return escaped(part)
