"""Dividing a finished native wheel into parts: to fit a size limit, and for modules that are optional."""
