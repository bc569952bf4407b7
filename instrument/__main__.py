"""`python -m instrument`, and the `aprof` script."""

import gc

from instrument.isolation import own_imports


def main() -> None:
    with own_imports():
        # Imports make objects that last. Searching them for garbage would be a tenth of the start-up.
        was_collecting = gc.isenabled()
        gc.disable()
        from instrument.cli.main import dispatch

        if not gc.get_freeze_count():  # what is frozen already must stay so
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, unsearched
        if was_collecting:
            gc.enable()
        launch = dispatch()
    if launch:  # outside the block, because the program's imports are its own
        launch()


if __name__ == "__main__":
    main()
