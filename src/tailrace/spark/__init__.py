"""Spark sessions, and the code that runs in Spark's tasks."""
