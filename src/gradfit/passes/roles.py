"""The roles of a summary's columns, and where each stands.

A center, and each figure of `Moments`, has the terms and then the target. A summary's products have the constant in
front of those: z = [1, terms, target]. The target is net of any offset. Instruments are gathered as further terms, and
`Summary.mapped` then gives each stage its own terms and target.
"""

from typing import Final

TERMS: Final = slice(None, -1)  # of a center or of moments
PARAMETERS: Final = slice(None, -1)  # of z: the constant and the terms
TARGET: Final = -1  # of either
