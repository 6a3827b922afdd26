from jupyter_agent.cli.common import echo_table


def test_columns_line_up_beside_wide_characters(capsys):
    echo_table(["NODE", "STATUS"], [["体重分析", "ran"], ["mass", "failed"]])
    assert capsys.readouterr().out.splitlines() == [
        "NODE      STATUS",
        "体重分析  ran",
        "mass      failed",
    ]
