"""From wheels to an index: fitting a release together, the static index, and the nightly job."""
