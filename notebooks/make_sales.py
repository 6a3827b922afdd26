"""Make the monthly example's data again: `python notebooks/make_sales.py`. All of it is made up."""

import calendar
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).resolve().parent / "data"
TARGETS = {"Leeds": 9000, "York": 7500, "Bath": 6500, "Derby": 5500, "Truro": 4000}
PRICES = {"Espresso beans": 16.5, "Filter beans": 13, "Loose tea": 7.25, "Grinder": 64, "Mugs": 9}
POPULARITY = [0.36, 0.26, 0.2, 0.04, 0.14]


def month(number, orders):
    random = np.random.default_rng(number)
    days = random.integers(1, calendar.monthrange(2025, number)[1] + 1, orders)
    shares = np.array(list(TARGETS.values())) / sum(TARGETS.values())
    sales = pd.DataFrame(
        {
            "order": np.arange(orders) + 10_000 * number + 1,
            "date": [f"2025-{number:02}-{day:02}" for day in sorted(days)],
            "store": random.choice(list(TARGETS), orders, p=shares),
            "product": random.choice(list(PRICES), orders, p=POPULARITY),
            "units": random.integers(1, 9, orders),
        }
    )
    return sales.assign(revenue=sales["units"] * sales["product"].map(PRICES))


def broken(sales):
    """With the five faults that data/README.md lists."""
    sales = sales[sales["store"] != "Bath"].reset_index(drop=True)
    sales.loc[sales["store"] == "York", "revenue"] *= 100
    late_tea = (sales["product"] == "Loose tea") & (sales["date"] > "2025-03-20")
    sales.loc[late_tea, "product"] = "LOOSE TEA"
    sales.loc[sales.index[sales["store"] == "Leeds"][-4:], "store"] = "Harrogate"
    return pd.concat([sales, sales[sales["date"] == "2025-03-14"]])


if __name__ == "__main__":
    tables = {
        "stores": pd.DataFrame(TARGETS.items(), columns=["store", "target"]),
        "january": month(1, 450),
        "february": month(2, 520),
        "march": broken(month(3, 540)),
    }
    for name, table in tables.items():
        table.to_csv(DATA / f"{name}.csv", index=False, float_format="%.2f")
