"""Image features. Arrays go in and arrays come out; nothing here reads a file."""
