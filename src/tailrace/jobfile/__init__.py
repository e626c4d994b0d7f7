"""Turns a job file, or two URLs, into a validated `Job`."""
