"""PySpark's worker daemon, with the heavy imports done once, before it forks."""

import importlib
import sys

_PRELOADED = ("pandas", "pyarrow.csv", "pyarrow.parquet", "tailrace.spark.tasks")

if __name__ == "__main__":
    # Every task invalidates the import caches, which rereads the index of each archive on the path.
    archives = [entry for entry in sys.path if entry.endswith((".zip", ".jar"))]
    sys.path[:] = [entry for entry in sys.path if entry not in archives]
    for importer in list(sys.path_importer_cache):
        if importer.startswith(tuple(archives)):
            del sys.path_importer_cache[importer]
    for module in _PRELOADED:
        importlib.import_module(module)

    from pyspark import daemon

    daemon.manager()
