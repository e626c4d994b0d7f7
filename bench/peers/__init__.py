"""The peers, each a program of its own so that its whole process can be timed. `protocol` says how they are run."""
