"""Fills two tables of a database in memory."""

import duckdb

database = duckdb.connect()
database.execute("create table ids as select range id, range / 2 half from range(10000000)")  # lean: pass
database.execute("create table hashes as select md5(range::text) hash from range(2000000)")  # lean: pass
print(database.execute("select count(*) from range(1000000)").fetchall())
