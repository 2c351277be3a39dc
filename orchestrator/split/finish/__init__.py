"""The one way out for every wheel that we make: check, verify, deliver."""
