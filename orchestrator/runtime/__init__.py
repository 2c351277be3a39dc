"""Code that runs in other interpreters: copied into wheels, or started to probe them."""
