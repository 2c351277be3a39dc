"""The recipe: its model, loading, variants and option rules."""
