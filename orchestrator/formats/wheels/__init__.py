"""Wheels as data: names, metadata, RECORD, reading and writing."""
