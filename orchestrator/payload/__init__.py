"""Code that runs in other interpreters, and imports nothing else of ours."""
