"""Runs jobs: planning against real stores, epochs, checkpoints, commits and retries."""
