import gc
import sys


def main() -> None:
    # Imports make many objects and no garbage.
    gc.set_threshold(50_000)
    try:
        _run(sys.argv[1:])
    finally:
        # Spares a last sweep of everything, which would take longer than a search.
        gc.freeze()


def _run(arguments: list[str]) -> None:
    if arguments[:1] == ["hook"]:
        from engram.agents.hook_process import linked_call, serve

        # A person waits for this on every prompt, and importing click takes as long as finding their memories.
        if call := linked_call(arguments[1:]):
            return serve(call)
    from engram.cli.main import main as run

    return run()


if __name__ == "__main__":
    main()
