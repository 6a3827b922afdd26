import pytest

from jupyter_agent.reports.numbers import check_numbers

SOURCES = {
    "run": "species,n,mean\nGentoo,123,5076.016260\nshare 0.3596 change -3.24 p=2.9e-82",
    "preview": '{"date": "2024-03-01", "total": "1,234,567", "ratio": 12.5}',
}


@pytest.mark.parametrize(
    "claim",
    [
        *("5076", "5,076", "5,076.0", "5076.02", "5.076,02", "5\u202f076", "5,100", "5.1k"),
        *("36%", "35.96 %", "0.36", ".36", "12,5", "12.5%", "−3.2", "3.2", "123"),
        *("1.2 million", "123万", "2.9e-82", "2.9 × 10⁻⁸²", "2024-03-01"),
    ],
)
def test_a_true_number_is_found_however_it_is_written(claim):
    text = f"It is **{claim}** in all."
    [number] = check_numbers(text, SOURCES)
    assert (text[number.start : number.end], number.source is not None) == (claim, True)


@pytest.mark.parametrize(
    "claim", ["5077", "5,076.5", "5,000", "5.076", "37%", "-123", "2.9e-8", "2024-03-02", "124"]
)
def test_an_invented_number_is_not(claim):
    assert [(n.text, n.source) for n in check_numbers(f"均值为{claim}克", SOURCES)] == [
        (claim, None)
    ]


def test_what_is_not_a_claim_is_passed_over():
    text = (
        "## 2. Q3 results\n1. Over 4,000 g in `x[7]`, [see](runs/77/a.png) data/2023.csv\n"
        "2) the 95% CI of COVID-19, Figure 4\n```\n99\n```"
    )
    assert check_numbers(text, SOURCES, given="which are over 4000?") == []


def test_ranges_bounds_and_sources():
    found = check_numbers("From 12.5-123, p < 0.001.", SOURCES)
    assert [(n.text, n.source) for n in found] == [
        ("12.5", "preview"),
        ("123", "run"),
        ("0.001", "run"),
    ]
    assert check_numbers("p < 0.001", {"run": "p=0.04 n=0"})[0].source is None


def test_a_null_character_in_a_log_bears_out_no_number():
    [number] = check_numbers("The mean is 4,207.", {"log": "a\0b 12"}, given="\0")
    assert number.source is None
