"""Decisions about a job that need no connection: pipelines, routes, packing, capacity and cursor ranges."""
