"""Zip files: reading, raw member copy, parallel deflate."""
