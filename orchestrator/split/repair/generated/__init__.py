"""The code that we add to wheels: its templates, and what fills them in."""
