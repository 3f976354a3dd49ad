import gc
import os
import sys


def main() -> None:
    # Imports make many objects and no garbage.
    gc.set_threshold(500_000)
    try:
        _run()
    finally:
        # Skips the final garbage collection, which would take longer than a search.
        gc.freeze()


def _run() -> None:
    # Settings that an earlier `link` wrote have this spelling. Refusing it would turn their guards off in silence.
    if sys.argv[1:2] == ["--hook"]:
        sys.argv[1] = "hook"
    if sys.argv[1:2] == ["hook"]:
        from engram.agents.hooks import linked_call, serve

        # A person waits for this on every prompt, and importing click takes as long as finding their memories.
        call = linked_call(sys.argv[2:])
        if call:
            serve(call)
            # The host waits for the exit, and all that a hook writes is written. Python need not tidy up.
            os._exit(0)
    from engram.cli.main import main as run

    if sys.argv[1:2] not in (["search"], ["load"], ["save"], ["status"]):
        return run()
    try:
        run()
    except SystemExit as ending:
        # These leave nothing to tidy up and have flushed their output. Python's own ending costs half a search.
        os._exit(ending.code if isinstance(ending.code, int) else 1)


if __name__ == "__main__":
    main()
