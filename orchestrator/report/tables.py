"""The table of `match`, under its former name."""

from orchestrator.report.match import match_text

__all__ = ["match_text"]
