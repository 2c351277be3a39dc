"""Taking the library out of an extension module that links it statically.

    while each Python builds   capture.py   links as asked, and keeps what the linker took
    when all have built        extract.py   links the objects again, as one library and a thin module for each Python

The build itself only ever sees the module that it asked for.
"""

EXTRACTED_MARK = "-extracted-"
"""It is in the name of each library that is made here."""


class LeftAloneError(Exception):
    """Says why a module stays as it was built."""
