"""Spark's Python daemon for one machine, which imports once what each worker would again.

Spark puts its own jar and a zip of uncompiled sources first on the path. A worker then compiles
pyspark, and reads the archives' indexes anew for every task.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder

from lakesieve.memory import keep_freed_memory, rarely_collecting

if __name__ == "__main__":
    folders = [entry for entry in sys.path if not entry.endswith((".jar", ".zip"))]
    if PathFinder.find_spec("pyspark", folders):
        sys.path[:] = folders
        sys.path_importer_cache.clear()
    keep_freed_memory()
    with rarely_collecting():
        for module in ("pandas", "lakesieve.jobs.api"):
            import_module(module)
        import_module("pyspark.daemon").manager()
