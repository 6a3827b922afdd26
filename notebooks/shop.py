"""The made-up shop of `database.ipynb`. `python notebooks/shop.py` makes its SQLite file again.

`record.py` takes the model's scripted replies from here.
"""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

from jupyter_agent.testing import Call, Reply

SCHEMA = """
CREATE TABLE stores (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY, store INTEGER NOT NULL REFERENCES stores, day DATE NOT NULL,
  month TEXT NOT NULL, status TEXT NOT NULL, shipping REAL NOT NULL
);
CREATE TABLE order_lines (
  order_id INTEGER NOT NULL REFERENCES orders, product TEXT NOT NULL, units INTEGER NOT NULL,
  price REAL NOT NULL, PRIMARY KEY (order_id, product)
);
"""
STORES = ["Bristol", "Glasgow", "Leeds", "Norwich"]
PRICES = {"kettle": 29.5, "mug": 6.25, "teapot": 18.0, "tray": 11.75}
# How busy each store is, in each month.
TRADE = {"2025-01": [5, 3, 3, 2], "2025-02": [5, 3, 4, 2], "2025-03": [3, 3, 6, 2]}

SQL = """\
with goods as (
  select order_id, sum(units * price) as amount from order_lines group by order_id
)
select stores.name as store, count(*) as orders, sum(goods.amount + orders.shipping) as revenue
from orders
join goods on goods.order_id = orders.id
join stores on stores.id = orders.store
where orders.month = :month and orders.status = 'paid'
group by stores.name
order by revenue desc"""

CODE = """\
glue("revenue", sales["revenue"].sum())
glue("orders", sales["orders"].sum())
glue("best", sales["store"][0])
glue("share", sales["revenue"][0] / sales["revenue"].sum())
sales
"""

SHOP = "@file:data/shop.db"
REPLIES = [
    Reply(Call("describe_database", database=SHOP), Call("get_skill", name="query-database")),
    Call(
        "analyze",
        name="Revenue by store",
        description="Each store's paid orders and revenue in a month, with shipping.",
        code=CODE,
        inputs={"sales": {"database": SHOP, "sql": SQL, "params": {"month": "@var:month"}}},
    ),
    "Revenue came to **{{ revenue | number(2) }}** from {{ orders | number }} paid orders. "
    "{{ best }} earned the most, with {{ share | percent(0) }} of it.\n\n"
    "{# fixed #}Revenue includes shipping, once for each order. Cancelled orders are left out.",
]


def make_database(path: Path) -> None:
    chance = random.Random(0)
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        database.executemany("INSERT INTO stores VALUES (?, ?)", enumerate(STORES, 1))
        for month, trade in TRADE.items():
            for day in sorted(chance.choices(range(1, 29), k=12 * sum(trade))):
                [store] = chance.choices(range(1, len(STORES) + 1), trade)
                status = "cancelled" if chance.random() < 0.06 else "paid"
                order = (store, f"{month}-{day:02}", month, status, chance.choice([0, 3.5]))
                added = database.execute("INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, ?)", order)
                for product in chance.sample(list(PRICES), chance.randint(1, 3)):
                    line = (added.lastrowid, product, chance.randint(1, 4), PRICES[product])
                    database.execute("INSERT INTO order_lines VALUES (?, ?, ?, ?)", line)


if __name__ == "__main__":
    make_database(Path(__file__).with_name("data") / "shop.db")
