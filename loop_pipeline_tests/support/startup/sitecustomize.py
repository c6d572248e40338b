"""Python runs this at the start of each process that a test starts. It only cuts waits and repeated imports."""

import gc
import os
import sys

gc.set_threshold(200_000)

if "dagster._daemon" in sys.orig_argv:
    from dagster._daemon import controller

    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 3  # between looks at a backfill
    controller.RELOAD_WORKSPACE_INTERVAL = 3600  # each reload starts a new code server

if "grpc" in sys.orig_argv and os.environ.get("FORK_DAGSTER_RUNS"):
    import multiprocessing

    # Dagster's code server spawns each run, which then spends seconds on its imports.
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["preloaded"])
    multiprocessing.get_context = lambda method=None: forks
