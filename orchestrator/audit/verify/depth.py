"""How far an install test goes: not at all, as far as importing, or through the recipe's commands too."""

from typing import Literal

Depth = Literal["none", "import", "full"]
