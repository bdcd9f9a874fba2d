import sys
from contextlib import closing

from sheaf.database import open_database


def test_statements_leave_nothing_behind(tmp_path):
    with closing(open_database(tmp_path / "cache.db", ["CREATE TABLE t (n)"])) as database:
        before = sys.getallocatedblocks()
        for _ in range(20_000):
            database.execute("SELECT n FROM t").fetchone()
            database.executemany("DELETE FROM t WHERE n = ?", [])
        assert sys.getallocatedblocks() - before < 5000
