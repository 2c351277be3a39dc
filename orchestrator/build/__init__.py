"""From a source tree to wheels: plan, copy the source, run the backend, judge freshness."""
