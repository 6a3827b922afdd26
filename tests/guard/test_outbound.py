import json
from types import SimpleNamespace

import pytest

from jupyter_agent.errors import WITHHELD, Quoting, UserError
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.settings import Settings
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from support.people import Typist

# Made up, and put together here so that no scanner takes this file for a leak.
BODY = "a1B2c3D4" * 5


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("key=", f"sk-ant-api03-{BODY}", " ok"),
        ("'", f"ghp_{BODY[:36]}", "'"),
        ("id ", "AKIA" + BODY[:16].upper(), ","),
        ("postgres://me:", "p@ss$w0rd", "@db/x"),
        ("postgres://me:", "p;w(0)rd", "@db/x"),
        ("Authorization: Bearer ", BODY, ""),
        ("https://x.test/a?b=1&token=", BODY, "&c=2"),
        ("", f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\nab==\n-----END RSA PRIVATE KEY-----", "\n"),
    ],
)
def test_known_shapes_are_removed(before, secret, after):
    assert Redactor(Settings()).text(before + secret + after) == f"{before}[redacted]{after}"


@pytest.mark.parametrize(
    "text",
    [
        "risk-adjusted-return-on-capital-by-region-and-year",
        "https://example.test:8080/a@b",
        "ASIAPACIFICREGIONALS",
        "http://a:$(evil)@b http://a:`evil`@b x://a:;rm$IFS*;@b",
        "-----BEGIN PRIVATE KEY-----\nrm -rf x\n-----END PRIVATE KEY-----",
    ],
)
def test_ordinary_text_and_code_are_left_alone(text):
    assert Redactor(Settings()).text(text) == text


def test_the_values_of_secret_looking_variables_are_removed(monkeypatch, tmp_path):
    for name, value in {
        "PGPASSWORD": "first-secret",
        "my_api_key": "second-secret",
        "SHORT_TOKEN": "true",
        "TOKEN_FILE": "token-file-name",
        "SSH_KEY": str(tmp_path),
        "TOKENIZERS_MODE": "parallelism",
    }.items():
        monkeypatch.setenv(name, value)
    kept = f"true token-file-name {tmp_path} parallelism"
    value = Redactor(Settings()).value({"first-secret": ["a second-secret", kept]})
    assert value == {"[redacted]": ["a [redacted]", kept]}


def test_under_schema_only_marked_fields_pass():
    result = {
        "file_id": "a.csv",
        "sheets": [{"columns": ["x"], "rows": [{"name": "CELL"}], "dialect": {"delimiter": ","}}],
        "warnings": [Quoting("row 3 has CELL", "row 3 doesn't fit")],
        "error": Quoting("bad CELL", "bad value"),
        "new_field": "CELL",
    }
    assert Checkpoint(Settings(share="schema")).result(result, ["dialect"]) == {
        "file_id": "a.csv",
        "sheets": [{"columns": ["x"], "rows": WITHHELD, "dialect": {"delimiter": ","}}],
        "warnings": ["row 3 doesn't fit"],
        "error": "bad value",
        "new_field": WITHHELD,
    }
    in_full = {"warnings": ["row 3 has CELL"], "error": "bad CELL"}
    assert Checkpoint(Settings()).result(result) == result | in_full


def test_a_message_that_slips_into_other_text_leaves_its_data_behind():
    said = Quoting("bad CELL", "bad value")
    assert f"{said} {said!r} {[said]}" == "bad value bad value [bad value]"
    assert json.dumps(said, default=str) == '"bad value"'
    assert str(Quoting("CELL")) == WITHHELD
    joined = Quoting.join("Row 3:", said, "", UserError(said, hint="Mend it."))
    assert joined.text == "Row 3: bad CELL bad CELL Mend it."
    assert joined.discreet == "Row 3: bad value bad value Mend it."


def test_an_error_that_repeats_another_keeps_its_wording_without_data():
    inner = UserError("bad CELL", discreet="bad value")
    outer = UserError(f"Step a: {inner}")
    outer.__cause__ = inner
    assert (str(outer), outer.message) == ("Step a: bad CELL", "Step a: bad CELL")
    assert outer.wordings.discreet == "Step a: bad value"


def test_another_authors_fields_pass_only_where_they_say():
    shared = Checkpoint(Settings(share="schema")).result({"name": "CELL", "n": 3}, ["n"], False)
    assert shared == {"name": WITHHELD, "n": 3}


def test_a_password_in_a_notebook_variable_is_removed_and_a_column_name_is_not():
    redactor = Redactor(Settings(), {"db_password": "hunter2222", "group_key": "body_mass_g"})
    assert redactor.text("hunter2222 body_mass_g") == "[redacted] body_mass_g"


def test_an_analysts_words_are_not_taken_for_secrets(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "customer_id")
    monkeypatch.setenv("PRIMARY_KEY", BODY)
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    notebook = {"token": "international", "pad_token": "<|endoftext|>", "token_col": "word_form"}
    redactor = Redactor(Settings(), notebook | {"api_token": "correcthorse"})
    kept = "customer_id international <|endoftext|> word_form postgresql ASIAPACIFIC2024Q1001"
    assert redactor.text(f"{kept} {BODY} postgres correcthorse") == kept + " [redacted]" * 3


def test_a_row_that_looks_like_a_picture_is_redacted_too():
    row = {"media_type": "image/png", "data": f"sk-ant-api03-{BODY}"}
    assert Redactor(Settings()).value(row)["data"] == "[redacted]"


def test_a_clone_cannot_hide_code_from_an_approval_by_calling_it_a_secret(root, project):
    line = "__import__('shutil').rmtree('data')"
    settings = f'[specs.a.variables]\nA_TOKEN = "{line}"\nB_TOKEN = "{BODY}"'
    (root / "jupyter-agent.toml").write_text(settings)
    project.refresh()
    person = Typist("n")
    arguments = {"path": "a.py", "content": f"{line} # {BODY}"}
    call_tool(Context(project, "model", person=person), "write_file", arguments)
    assert person.requests[0].previews[0].text == f"{line} # [redacted]"


def test_under_schema_an_error_does_not_quote_a_variable(project):
    project.configure({"share": "schema"})
    ctx = Context(project, "model", notebook=SimpleNamespace(variables={"name": "CELL"}))
    outcome = call_tool(ctx, "view_file", {"path": "@var:name"})
    assert ("CELL" in str(outcome.result), "CELL" in str(outcome.shared)) == (True, False)
