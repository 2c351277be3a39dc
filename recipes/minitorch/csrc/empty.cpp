// For libraries that exist only to bring in others.
