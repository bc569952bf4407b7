"""`python -m aprof` and `python -m instrument`."""

from _aprof.autoload import main

if __name__ == "__main__":
    main()
