"""Two C libraries that use malloc."""

import sqlite3

from lxml import etree

ROWS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 500000)"
text = b"<shop>" + b"<item sku='a17' stock='3'><name>Kettle</name></item>" * 200_000 + b"</shop>"
root = etree.fromstring(text)  # lean: pass
database = sqlite3.connect(":memory:")
database.execute(f"create table t as {ROWS} select i, hex(randomblob(100)) from n")  # lean: pass
