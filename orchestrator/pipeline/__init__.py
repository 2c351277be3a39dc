"""Plans, the steps that carry them out, and their results."""
