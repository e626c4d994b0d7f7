"""The vocabulary that connectors and the engine share. It imports nothing else of Tailrace."""
