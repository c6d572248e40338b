"""Processes that are forked from a server that has already imported Dagster and loaded the default model."""

import gc
import multiprocessing
import os
import sys

PROCESSES = multiprocessing.get_context("forkserver")
PRELOADED = ["loop_pipeline_tests.support.startup.preloaded", "loop_pipeline_tests.support.warm_model"]
PROCESSES.set_forkserver_preload(PRELOADED)


def start(environment, function, *args):
    process = PROCESSES.Process(target=_call, args=(dict(environment), function, args))
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


def start_loop(environment, *args):
    """Starts the `loop` command."""
    return start(environment, _loop, *map(str, args))


def run_loop(*args, environment=os.environ):
    assert exit_code(start_loop(environment, *args)) == 0


def _call(environment, function, args):
    gc.freeze()  # a collection would copy every page of what was preloaded
    os.environ.clear()
    os.environ.update(environment)
    function(*args)


def _loop(*args):
    from loop_pipeline.cli import main

    sys.argv[1:] = args
    main()
