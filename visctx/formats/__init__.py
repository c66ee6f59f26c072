"""Files that users bring: annotations, tables and images."""
