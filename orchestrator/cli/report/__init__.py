"""Terminal, JSON and Markdown output: the only code that prints."""
