"""What every result has in common."""

from abc import ABC, abstractmethod

from gradfit.views.layout.document import Document
from gradfit.views.layout.html import as_html
from gradfit.views.layout.text import as_text


class Shown(ABC):
    """It prints as text, and a notebook shows it as HTML."""

    @abstractmethod
    def _document(self) -> Document: ...

    def __repr__(self) -> str:
        return as_text(self._document())

    def _repr_html_(self) -> str:
        return as_html(self._document())
