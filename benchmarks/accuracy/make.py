"""Write the tables and the questions of `project`: `python make.py [FOLDER]`.

The penguins are the demo's. All else is made up, from a fixed seed. Each answer is computed by
plain pandas from a clean frame, and not from the messy file that the frame is written to.
This script stays outside the project, where the model would find it.
"""

import json
import random
import shutil
import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
PENGUINS = HERE.parents[1] / "notebooks/data/penguins.csv"


def rounded(value, places):
    """As TOML, with the digits that the prompt asks for."""
    return f"{value:.{places}f}"


def top(series, places=2):
    return [json.dumps(series.idxmax(), ensure_ascii=False), rounded(series.max(), places)]


def days(dice, count):
    return pd.Timestamp("2025-01-01") + pd.to_timedelta(dice.choices(range(365), k=count), "D")


def cents(dice, count, most):
    return [dice.randrange(100, most * 100) / 100 for _ in range(count)]


def penguins(data, dice):
    shutil.copyfile(PENGUINS, data / "penguins.csv")
    birds, file = pd.read_csv(PENGUINS), "@file:data/penguins.csv"
    mass = birds.groupby("species")["body_mass_g"].mean()
    yield (
        "heaviest",
        f"Which species in {file} is heaviest on average, and what is its mean body mass, to "
        "the gram?",
        top(mass, 0),
    )
    count = ((birds["sex"] == "female") & (birds["island"] == "Biscoe")).sum()
    yield "count", f"How many of the birds in {file} are females on Biscoe island?", [count]
    r = birds["flipper_length_mm"].corr(birds["body_mass_g"])
    yield (
        "correlation",
        f"What is Pearson's correlation of flipper length and body mass in {file}, to three "
        "decimals?",
        [rounded(r, 3)],
    )
    gentoo = birds[birds["species"] == "Gentoo"]
    slope = (
        gentoo["body_mass_g"].cov(gentoo["flipper_length_mm"]) / gentoo["flipper_length_mm"].var()
    )
    yield (
        "slope",
        f"Fit body mass on flipper length by least squares, for the Gentoo birds of {file}. "
        "What is the slope, to one decimal?",
        [rounded(slope, 1)],
    )
    bills = birds[birds["species"] == "Adelie"].groupby("sex")["bill_length_mm"].mean()
    yield (
        "difference",
        "By how many mm is the mean bill of Adelie males longer than that of Adelie females "
        f"in {file}? Give two decimals.",
        [rounded(bills["male"] - bills["female"], 2)],
    )


def shop(data, dice):
    regions = dice.choices(["North", "South", "East", "West"], k=90)
    customers = pd.DataFrame({"customer_id": range(1, 91), "region": regions})
    orders = pd.DataFrame(
        {
            "order_id": range(1001, 1301),
            "date": days(dice, 300).sort_values(),
            "customer_id": dice.choices(range(1, 91), k=300),
            "quantity": dice.choices(range(1, 9), k=300),
            "unit_price": cents(dice, 300, 120),
            "status": dice.choices(["shipped", "cancelled"], [6, 1], k=300),
        }
    )
    customers.to_csv(data / "customers.csv", index=False)
    orders.to_csv(data / "orders.csv", index=False)
    file, revenue = "@file:data/orders.csv", "Revenue is quantity times unit price."
    orders["revenue"] = orders["quantity"] * orders["unit_price"]
    shipped = orders[orders["status"] == "shipped"]
    yield (
        "revenue",
        f"What is the revenue of the shipped orders in {file}, to the cent? {revenue}",
        [rounded(shipped["revenue"].sum(), 2)],
    )
    by_region = shipped.merge(customers).groupby("region")["revenue"].sum()
    yield (
        "join",
        "Which region of @file:data/customers.csv has the most revenue from shipped orders in"
        f" {file}, and how much, to the cent? {revenue}",
        top(by_region),
    )
    share = (orders["status"] == "cancelled").mean() * 100
    yield (
        "share",
        f"What percentage of the orders in {file} were cancelled, to one decimal?",
        [rounded(share, 1)],
    )
    by_month = orders.groupby(orders["date"].dt.month_name())["quantity"].sum()
    yield (
        "month",
        f"In which month were the most units ordered in {file}, counting cancelled orders too?"
        " Give its English name and the units.",
        top(by_month, 0),
    )
    repeat = (orders["customer_id"].value_counts() >= 4).sum()
    yield (
        "repeat",
        f"How many customers have four or more orders of any status in {file}?",
        [repeat],
    )


def german_export(data, dice):
    """Semicolons, Windows-1252, decimal commas, and days before months."""
    cities = dice.choices(["Köln", "München", "Nürnberg", "Lübeck"], k=150)
    sales = pd.DataFrame(
        {"Datum": days(dice, 150), "Filiale": cities, "Umsatz": cents(dice, 150, 4000)}
    )
    swap = str.maketrans(",.", ".,")
    written = sales.assign(Umsatz=[f"{each:,.2f} €".translate(swap) for each in sales["Umsatz"]])
    written.to_csv(
        data / "umsatz.csv", sep=";", index=False, encoding="cp1252", date_format="%d.%m.%Y"
    )
    file = "@file:data/umsatz.csv"
    yield (
        "messy-decimal-comma",
        f"Which branch (Filiale) in {file} sold the most, and how much, to the cent? Spell it "
        "as the file does.",
        top(sales.groupby("Filiale")["Umsatz"].sum()),
    )
    march = sales.loc[sales["Datum"].dt.month == 3, "Umsatz"].sum()
    yield (
        "messy-day-first",
        f"What were the sales of March in {file}, to the cent?",
        [rounded(march, 2)],
    )


def workbook(data, dice):
    """A cover sheet, title rows, a label that is written once for its group, and a total row."""
    departments = [each for each in ("Sales", "Research", "Support", "Finance") for _ in range(6)]
    budget = pd.DataFrame(
        {
            "Department": departments,
            "Item": ["Salaries", "Travel", "Software", "Training", "Rent", "Other"] * 4,
            "Planned": dice.choices(range(5_000, 90_000, 50), k=24),
            "Actual": dice.choices(range(5_000, 90_000), k=24),
        }
    )
    written = budget.assign(Department=budget["Department"].mask(budget["Department"].duplicated()))
    written.loc[len(written)] = ["Total", None, budget["Planned"].sum(), budget["Actual"].sum()]
    with pd.ExcelWriter(data / "budget.xlsx", engine="openpyxl") as book:
        cover = pd.DataFrame(["Budget review 2025", "Made-up figures"])
        cover.to_excel(book, sheet_name="Cover", index=False, header=False)
        written.to_excel(book, sheet_name="Budget", index=False, startrow=3)
        book.sheets["Budget"]["A1"] = "Planned and actual spending, in dollars"
    file = "@file:data/budget.xlsx"
    yield (
        "messy-total-row",
        f"What is the mean actual spending of a budget item in {file}, to the dollar?",
        [rounded(budget["Actual"].mean(), 0)],
    )
    yield (
        "messy-group-labels",
        f"Which department in {file} spent the most, and how much?",
        top(budget.groupby("Department")["Actual"].sum(), 0),
    )


def ledger(data, dice):
    """A preamble, dollar signs, refunds in brackets, and a footer."""
    amounts = [each * dice.choice([1, 1, 1, 1, -1]) for each in cents(dice, 120, 2500)]
    kinds = dice.choices(["Flights", "Hotels", "Meals"], k=120)
    spent = pd.DataFrame({"Date": days(dice, 120), "Category": kinds, "Amount": amounts})
    written = spent.assign(Amount=[f"${a:,.2f}" if a > 0 else f"(${-a:,.2f})" for a in amounts])
    rows = written.to_csv(index=False, date_format="%m/%d/%Y")
    footer = f'Total,,"${sum(amounts):,.2f}"\n\nAmounts in brackets are refunds.\n'
    (data / "expenses.csv").write_text(
        f"Card statement\nMade-up figures for 2025\n\n{rows}{footer}"
    )
    file = "@file:data/expenses.csv"
    hotels = spent.loc[spent["Category"] == "Hotels", "Amount"].sum()
    yield (
        "messy-brackets",
        f"What was spent on hotels in {file}, net of refunds, to the cent?",
        [rounded(hotels, 2)],
    )
    yield (
        "messy-footer",
        f"What is the largest single charge in {file}, to the cent?",
        [rounded(max(amounts), 2)],
    )


def survey(data, dice):
    """Labels in several spellings, rows that were exported twice, and a code for no answer."""
    people = pd.DataFrame(
        {
            "respondent": range(1, 161),
            "city": dice.choices(["Leeds", "York", "Bristol"], k=160),
            "age": dice.choices([*range(18, 80), *[None] * 8], k=160),
        }
    )
    spellings = [str, str, str.upper, str.lower, "{} ".format]
    written = people.assign(
        city=[dice.choice(spellings)(each) for each in people["city"]],
        age=people["age"].fillna(-99).astype(int),
    )
    pd.concat([written, written[40:65]]).to_csv(data / "survey.csv", index=False)
    file = "@file:data/survey.csv"
    yield (
        "messy-labels",
        f"How many different respondents in {file} live in York?",
        [(people["city"] == "York").sum()],
    )
    yield (
        "messy-missing-code",
        f"What is the mean age of the respondents in {file}, each counted once, to two decimals?",
        [rounded(people["age"].mean(), 2)],
    )


def stock(data, dice):
    """Excel's "Unicode text", with codes whose leading zeros matter."""
    codes = dice.choices(["0042", "042", "0107", "1070", "0815"], k=100)
    moves = pd.DataFrame({"part": codes, "units": dice.choices(range(1, 400), k=100)})
    moves.to_csv(data / "stock.txt", sep="\t", index=False, encoding="utf-16")
    units = moves.loc[moves["part"] == "0042", "units"].sum()
    yield (
        "messy-leading-zeros",
        "How many units of the part 0042 are there in all in @file:data/stock.txt?",
        [units],
    )


def rainfall(data, dice):
    """Years as columns, with three ways of writing a gap."""
    stations = pd.Index([f"Station {letter}" for letter in "ABCDEFGHIJKL"], name="Station")
    choices = [*range(400, 1400, 7), *[None] * 25]
    rain = pd.DataFrame({year: dice.choices(choices, k=12) for year in range(2016, 2026)}, stations)
    written = rain.map(lambda mm: dice.choice(["n/a", "-", ".."]) if pd.isna(mm) else f"{mm:,.0f}")
    written.to_csv(data / "rainfall.csv")
    yield (
        "messy-wide",
        "What is the mean of all the yearly readings in @file:data/rainfall.csv, to one decimal?",
        [rounded(rain.stack().mean(), 1)],
    )


def make(folder):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    lines = ["# Written by make.py.", "format_version = 1"]
    for table in (penguins, shop, german_export, workbook, ledger, survey, stock, rainfall):
        for name, prompt, expect in table(folder / "data", random.Random(table.__name__)):
            lines += ["", "[[questions]]", f'name = "{name}"', f"prompt = {json.dumps(prompt)}"]
            lines.append(f"expect = [{', '.join(map(str, expect))}]")
    (folder / "questions.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    make(Path(sys.argv[1]) if sys.argv[1:] else HERE / "project")
