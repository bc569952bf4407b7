"""Counts the ways to place N queens. A small program to try the profiler on.

Its flat profile blames `appended`, which two callers share. With `--stack 2` the bytes
land on `is_safe`, which builds a list on every check and never needed one.
"""

import sys


def appended(items, item):
    return [*items, item]


def is_safe(queens, column):
    board = appended(queens, column)
    row = len(queens)
    for earlier in range(row):
        if board[earlier] == column or abs(board[earlier] - column) == row - earlier:
            return False
    return True


def solutions(size, queens):
    if len(queens) == size:
        return 1
    found = 0
    for column in range(size):
        if is_safe(queens, column):
            found += solutions(size, appended(queens, column))
    return found


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 8
    print(f"{size} queens: {solutions(size, [])} solutions")
