"""`aprof explain`: turns what was recorded into changes to make, each with what it saves."""
