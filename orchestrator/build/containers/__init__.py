"""Building through cibuildwheel: compiling once and extracting inside its containers, and then cutting."""
