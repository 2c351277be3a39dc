"""Fingerprints of build inputs, and the content-addressed store."""
