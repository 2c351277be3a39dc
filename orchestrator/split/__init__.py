"""From wheels to smaller wheels: cutting, repairing, dividing, and the one way out."""
