"""The experiments of Marat & Itti (2012) and their statistics."""
