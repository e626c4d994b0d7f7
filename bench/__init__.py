"""The benchmark: Tailrace beside its peers on one table. Run `python -m bench --help`."""
