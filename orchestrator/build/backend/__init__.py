"""Running a project's own build in its tree, with its environment and its compilers."""
