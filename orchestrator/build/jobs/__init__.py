"""The jobs of a build, from the cache or by running the backend, and the order among them."""
