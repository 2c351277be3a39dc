"""A project's source tree, and the trees in which it is built."""
