"""What a build read, and whether its result is still fresh."""
