"""What lies under TAILRACE_HOME: the metadata database and checkpoints. Neither holds a secret or a pickle."""
