"""Interpreters, environments, source mirrors, and running a project's build."""
