"""Writes an input from a fixed seed: `python inputs.py 1000.csv` writes that file, with 1,000 records."""

import json
import random
import sys
import tarfile
import zipfile
from pathlib import Path

random.seed(0)
WORDS = ["".join(random.choices("abcdefghijklmnoprstuvw", k=random.randint(4, 9))) for _ in range(2000)]
FIELDS = "id", "customer", "city", "status", "price", "note"


def words(count):
    return " ".join(random.choices(WORDS, k=count))


def order(number):
    city, status = random.choice(WORDS[:200]).title(), random.choice(["open", "paid", "shipped"])
    values = number, words(2).title(), city, status, random.randrange(100, 100_000) / 100, words(5)
    return dict(zip(FIELDS, values, strict=True))


#: For each suffix: the start of the file, the text of one order, and the end.
TEXTS = {
    ".csv": (",".join(FIELDS) + "\n", "{id},{customer},{city},{status},{price},{note}\n", ""),
    ".md": ("", "## {customer}\n\nIn *{city}*, [{status}](/orders/{id}): {note}.\n\n- `{price}`\n- **{id}**\n\n", ""),
    ".rst": ("", "Order {id}\n============\n\nIn *{city}*, for {customer}: {note}.\n\n- ``{price}``\n- **{status}**\n\n", ""),
    ".py": ('"""Orders."""\n', '\n\ndef order_{id}(shop, count):\n    """{note}"""\n    total = count * {price}\n    if shop.status == "{status}":\n        shop.send("{city}", total)\n    return total\n', ""),
    ".nt": ("", '<urn:order:{id}> <urn:city> <urn:city:{city}> .\n<urn:order:{id}> <urn:customer> "{customer}" .\n<urn:order:{id}> <urn:status> "{status}" .\n', ""),
    ".sql": ("", "select id, price * {price} as total from orders where city = '{city}' and id > {id};\n", ""),
    ".yaml": ("---\n", "- id: {id}\n  customer: {customer}\n  city: {city}\n  status: {status}\n  price: {price}\n", ""),
    ".po": ('msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nPOT-Creation-Date: 2024-01-05 10:00+0000\\n"\n', '\n#: {city}.py:{id}\nmsgid "{note}"\nmsgstr "{customer} {status}"\n', ""),
    ".ics": ("BEGIN:VCALENDAR\n", "BEGIN:VEVENT\nUID:{id}\nDTSTART:20240105T100000\nDTEND:20240105T110000\nSUMMARY:{customer}\nLOCATION:{city}\nDESCRIPTION:{note}\nEND:VEVENT\n", "END:VCALENDAR\n"),
    ".gpx": ('<gpx version="1.1"><trk><trkseg>\n', '<trkpt lat="48.{id:06}" lon="11.{id:06}"><ele>{price}</ele></trkpt>\n', "</trkseg></trk></gpx>\n"),
    ".srt": ("", "{id}\n00:00:01,000 --> 00:00:02,500\n{customer}: {note}\n\n", ""),
    ".bib": ("", "@article{{key{id}, author = {{{customer}}}, title = {{{note}}}, journal = {{{city}}}, year = 2024}}\n", ""),
    ".yang": ('module shop { namespace "urn:shop"; prefix s;\n', 'container order{id} {{ description "{note}"; leaf city {{ type string; default "{city}"; }} }}\n', "}\n"),
}  # fmt: skip


def write_json(path, orders):
    path.write_text(json.dumps(orders))


def write_xlsx(path, orders):
    from openpyxl import Workbook

    book = Workbook()
    for row in FIELDS, *(list(one.values()) for one in orders):
        book.active.append(row)
    book.save(path)


def write_pdf(path, orders):
    """One poster of a page, with a line for each order."""
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(str(path), pagesize=(600, 14 * len(orders) + 40))
    for one in orders:
        canvas.drawString(20, 20 + 14 * one["id"], " ".join(map(str, one.values())))
    canvas.save()


def write_tar(path, orders):
    with tarfile.open(path, "w:gz") as archive:
        for one in orders:
            archive.addfile(tarfile.TarInfo("{city}/{id}.txt".format_map(one)))


def write_zip(path, orders):
    with zipfile.ZipFile(path, "w") as archive:
        for one in orders:
            archive.writestr(zipfile.ZipInfo("{city}/{id}.txt".format_map(one)), one["note"])


def write_text(path, orders):
    start, text, end = TEXTS[path.suffix]
    path.write_text(start + "".join(map(text.format_map, orders)) + end)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    write = write_text if path.suffix in TEXTS else globals()[f"write_{path.suffix[1:]}"]
    write(path, list(map(order, range(int(path.stem)))))
