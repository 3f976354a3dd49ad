import gc


def main() -> None:
    # Imports make many objects and no garbage.
    gc.set_threshold(50_000)
    from engram.cli.main import main as run

    try:
        run()
    finally:
        # Spares a last sweep of everything, which would take longer than a search.
        gc.freeze()


if __name__ == "__main__":
    main()
