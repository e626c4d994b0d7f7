"""Compares targets with their sources on Spark, names the rows that differ, and repairs them."""
