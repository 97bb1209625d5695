"""A lesson as a LaTeX document, which pdflatex compiles with its standard packages."""

import re

from gradfit.views.printout import PrintedTable
from gradfit.views.worked import tex
from gradfit.views.worked.document import (
    Document,
    Equations,
    Heading,
    Matrices,
    Notes,
    Numbered,
    PageBreak,
    Part,
    Prose,
    Sentence,
    Symbol,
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
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", "'": r"\textquotesingle{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}"},  # after \item or \\, they would be read as an argument
    "²": r"\textsuperscript{2}",
}
_UNSET = re.compile("[^ -~¡-ÿĀ-ĥĨ-ķĹ-ľŁ-ňŊ-ťŨ-ž€–—‘’“”…]")  # pdflatex stops at a character that it has no glyph for
_SECTIONS = ("section", "subsection", "subsubsection")
_LONGEST_CELL = 200  # TeX cannot measure a box wider than about 5 metres


def as_latex(document: Document) -> str:
    source = "\n\n".join([_PREAMBLE, *map(_part, document), r"\end{document}"])
    return source.replace("\n\n\\begin{align", "\n\\begin{align")  # a blank line would add space above a formula


def escaped(text: str) -> str:
    if isinstance(text, Symbol):
        return f"${tex.formula(text)}$"
    text = _UNSET.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(str.maketrans(_ESCAPES)))  # -- and ,, are ligatures


def _cell(text: str) -> str:
    if re.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d\d+)?", text):
        return escaped(Symbol(text))
    return escaped(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}...")


def _table(table: PrintedTable) -> str:
    header, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows))
    opening = rf"\fitted{{\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    return "\n".join([opening, header + r" \hline", *rows, r"\end{tabular}}"])


def _part(part: Part) -> str:
    match part:
        case Heading(text, level):
            return rf"\{_SECTIONS[level - 1]}*{{{escaped(text)}}}"
        case Prose():
            return "".join(map(escaped, part.pieces))
        case Sentence(text):
            return escaped(text)
        case Notes(items):
            return "\n".join([r"\begin{itemize}", *(rf"\item {escaped(item)}" for item in items), r"\end{itemize}"])
        case Numbered(entries):
            lines = (rf"\item {_part(entry)}" for entry in entries)
            return "\n".join([r"\begin{enumerate}\raggedright", *lines, r"\end{enumerate}"])
        case PageBreak():
            return r"\newpage"
        case Equations():
            return f"\\begin{{align*}}\n{tex.aligned(part)}\n\\end{{align*}}"
        case Matrices():
            return rf"\fitted{{$\displaystyle {tex.matrices(part)}$}}"
    return _table(part)
