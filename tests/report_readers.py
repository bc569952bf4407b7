"""Reads the figures back out of a report in any format, with none of aprof's own code."""

import base64
import csv
import gzip
import io
import json
import re
import zlib
from collections import defaultdict
from typing import NamedTuple


class Item(NamedTuple):
    """A line of a table, a row of data, or a stack."""

    #: Of a stack, its frames from the outermost, with ";" between them.
    name: str
    size: int


def page_data(output):
    return json.loads(zlib.decompress(base64.b64decode(re.search(rb'id="data">(.*?)<', output)[1])))


def text_of(output, format):
    """All the words in the output, unpacked."""
    if format == "html":
        return json.dumps(page_data(output))
    return (gzip.decompress(output) if format == "pprof" else output).decode(errors="replace")


def _varint(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) > 127:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift


def _message(data):
    """A protocol buffer's values by field number."""
    fields, stream = defaultdict(list), io.BytesIO(data)
    while stream.tell() < len(data):
        tag, value = _varint(stream), _varint(stream)
        fields[tag >> 3].append(stream.read(value) if tag & 7 == 2 else value)
    return fields


def _packed(data):
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        yield _varint(stream)


def _pprof(output):
    """The field numbers are those of pprof's profile.proto."""
    profile = _message(gzip.decompress(output))
    functions = {one[1][0]: profile[6][one[2][0]].decode() for one in map(_message, profile[5])}
    locations = {one[1][0]: functions[_message(one[4][0])[1][0]] for one in map(_message, profile[4])}
    column = [_message(one)[1] for one in profile[1]].index(profile[14])
    for sample in map(_message, profile[2]):
        frames = [locations[number] for number in _packed(sample[1][0])]
        yield Item(";".join(reversed(frames)), list(_packed(sample[2][0]))[column])


def _callgrind(output):
    """Each function's own costs, and as `function;` the cost of each call that it makes."""
    names, function, is_call = {}, "", False
    for line in output.decode().splitlines():
        if found := re.match(r"(c?)fn=\((\d+)\) ?(.*)", line):
            name = names.setdefault(found[2], found[3])
            function = function if found[1] else name
        elif line.startswith("0x"):
            yield Item(function + (";" if is_call else ""), int(line.split()[2]))
        is_call = line.startswith("calls=")


def _speedscope_frame(frame):
    return f"{frame['name']} {frame['file']}:{frame['line']}" if frame.get("file") else frame["name"]


def _json(output, section):
    document = json.loads(output)
    if section == "leaks":
        return [Item(one["holder"], one["growth"]) for one in document["leaks"]["findings"]]
    if section == "holders":
        return [Item(one["holder"], one["bytes"]) for one in document["holders"]]
    return _rows(document.get("groups") or document["rows"])


def _rows(rows):
    def name(row):
        return row.get("group") or row.get("holder") or f"{row['function']} {row['type']} {row['library']}"

    return [Item(name(row), int(row["bytes"])) for row in rows]


def _number(text):
    return int(re.sub(r"\D", "", text))


def _text(output, section):
    """The lines of the table that the view is about. A name takes in the lines that continue it."""
    text = output.decode()
    if section == "timeline":  # a name stands above its figures
        found = re.findall(r"((?:^ {20}.*\n)+) allocated +(\S+)", text, re.M)
        return [Item(" ".join(name.split()), _number(size)) for name, size in found]
    tables = text.split("\n\n")
    if section == "gc":
        table, line = next((one for one in tables if one.startswith(" Survived")), ""), r"^ +([\d,]+)  "
    elif section == "leaks" and " % " not in text:
        table, line = text, r"^ +\+([\d,]+)  "
    else:
        tables = [one for one in tables if re.match(r"\s*(%|Current) ", one)]
        table, line = "".join(tables[:1]), r"^(?: +\d+\.\d)? +~?([\d,]+)  (?=.*  [^\d ])"
    pieces = re.split(line, table, flags=re.M)[1:]
    return [
        Item(" ".join(name.split()), _number(size))
        for size, name in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def items_of(output, section, format):
    """What the output lists, in its order. The page lists nothing until a browser draws it."""
    if format == "text":
        return _text(output, section)
    if format == "markdown":
        cells = (line.replace("\\", "").split(" | ") for line in output.decode().splitlines())
        return [
            Item(" ".join(one[3:]), _number(one[1])) for one in cells if re.search(r"\d", "".join(one[1:2]))
        ]
    if format == "json":
        return _json(output, section)
    if format == "csv":
        return _rows(csv.DictReader(io.StringIO(output.decode())))
    if format == "collapsed":
        return [Item(name, int(size)) for name, size in re.findall(r"(.*) (\d+)", output.decode())]
    if format == "speedscope":
        document = json.loads(output)
        frames, profile = document["shared"]["frames"], document["profiles"][0]
        stacks = (";".join(_speedscope_frame(frames[at]) for at in stack) for stack in profile["samples"])
        return list(map(Item, stacks, profile["weights"]))
    return list(_pprof(output) if format == "pprof" else _callgrind(output))


def total_of(output, section, format):
    """The sum of what the view is about: bytes, their growth for leaks, or survivors for the collector."""
    if format == "html":
        page = page_data(output)
        measure = next((one for one in page["measures"] if one["id"] == page["initial"]["measure"]), None)
        if not measure:  # no row is left to measure
            return 0
        column = {"gc": "survived", "live": "live_bytes", "peak": "peak_bytes"}.get(measure["id"], "bytes")
        return sum(page["datasets"][measure["dataset"]]["values"].get(column, ()))
    items = items_of(output, section, format)
    if format == "callgrind":
        return sum(size for name, size in items if not name.endswith(";"))
    totals = [size for name, size in items if re.search(r"\btotal\b|all sites", name)]
    return totals[0] if totals else sum(size for _, size in items)
