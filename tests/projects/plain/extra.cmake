# Tests add rules here.
