"""What a wheel's Python code does, read from its syntax tree: yes, no or unknown."""
