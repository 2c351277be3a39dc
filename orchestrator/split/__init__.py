"""Deciding which files go to the native wheel, and where."""
