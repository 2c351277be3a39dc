"""Static checks and the install test."""
