"""A small shop in each kind of database, as the connection `@db:shop`."""

import secrets
import sqlite3
from contextlib import closing, contextmanager

import pytest
import sqlalchemy

SERVERS = ("postgresql", "psycopg2", "mariadb")
KINDS = ("sqlite", "duckdb", *SERVERS)
SHOP = """
CREATE TABLE stores (id INTEGER PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY, store INTEGER, month VARCHAR(7), amount DECIMAL(10, 2),
  FOREIGN KEY (store) REFERENCES stores (id)
);
CREATE VIEW large_orders AS SELECT * FROM orders WHERE amount > 15;
INSERT INTO stores VALUES (1, 'Leeds'), (2, 'Zürich');
INSERT INTO orders VALUES
  (1, 1, '2025-02', 10.25), (2, 2, '2025-02', 20.50),
  (3, 1, '2025-03', 70.75), (4, NULL, '2025-03', 5)
"""


def in_each(*kinds):
    """Run a test with the fixture `shop` in these kinds of database, by default in all."""
    each = [pytest.param(k, marks=[pytest.mark.slow] * (k in SERVERS)) for k in kinds or KINDS]
    return pytest.mark.parametrize("shop", each, indirect=True)


class Shop:
    def __init__(self, kind, url):
        self.kind, self.url = kind, url

    def run(self, script):
        """Run statements as the database's owner, and return the last one's rows."""
        with closing(self._connect()) as connection:
            cursor = connection.cursor()
            for statement in script.split(";\n"):
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def _connect(self):
        if self.kind == "sqlite":
            return sqlite3.connect(self.url.database, isolation_level=None)
        if self.kind == "duckdb":
            import duckdb

            return duckdb.connect(self.url.database)
        return _on_server(self.url)

    def settings(self, name="shop"):
        url = self.url.render_as_string(hide_password=False)
        return f'[connections.{name}]\nurl = "{url}"\n'


def _on_server(url):
    options = {"poolclass": sqlalchemy.NullPool, "isolation_level": "AUTOCOMMIT"}
    return sqlalchemy.create_engine(url, **options).raw_connection()


@contextmanager
def new_shop(kind, folder, request):
    """On a server it is a database of its own, so that tests can run side by side."""
    if kind not in SERVERS:
        shop = Shop(kind, sqlalchemy.make_url(f"{kind}:///{folder}/shop.db"))
        shop.run(SHOP)
        yield shop
        return
    url = sqlalchemy.make_url(request.getfixturevalue(kind.replace("psycopg2", "postgresql")))
    if kind != "mariadb":
        url = url.set(drivername=f"postgresql+{kind.replace('postgresql', 'psycopg')}")
    server, name = Shop(kind, url), f"shop_{secrets.token_hex(4)}"
    server.run(f"CREATE DATABASE {name}")
    try:
        shop = Shop(kind, url.set(database=name))
        shop.run(SHOP)
        yield shop
    finally:
        server.run(f"DROP DATABASE {name}{'' if kind == 'mariadb' else ' WITH (FORCE)'}")
