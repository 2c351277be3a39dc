"""From a source tree to a wheel set."""
