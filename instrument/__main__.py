"""`python -m instrument`, and the `aprof` script."""

from instrument.isolation import own_imports


def main() -> None:
    with own_imports():
        from instrument.cli.main import dispatch

        launch = dispatch()
    if launch:  # outside the block, because the program's imports are its own
        launch()


if __name__ == "__main__":
    main()
