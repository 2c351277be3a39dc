"""Installing a pair as an editable."""
