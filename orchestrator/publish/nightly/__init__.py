"""The nightly job: the whole matrix under a dated version."""
