"""Gives native frames their functions' names, from the files of the libraries."""
