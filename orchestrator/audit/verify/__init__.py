"""Installing wheels and running them."""
