def test_each_kind_is_listed_and_a_broken_item_hides_no_other(call, root):
    assert call("list_resources", kind="dataset") == {"kind": "dataset", "total": 0, "items": []}
    for name in ("Raw data", "Broken"):
        call("create_dataset", name=name, description="From the field")
    (root / "analysis/datasets/broken/dataset.json").write_text("{")
    broken, whole = call("list_resources", kind="dataset")["items"]
    assert "not valid JSON" in broken["error"]
    assert whole == {
        "id": "raw-data",
        "dataset_id": "raw-data",
        "name": "Raw data",
        "description": "From the field",
    }


def test_a_node_is_listed_with_its_status(call):
    call("create_agent_analysis", name="later", command="true", run=False)
    call("create_agent_analysis", name="now", command="true")
    items = call("list_resources", kind="analysis_node")["items"]
    assert [(each["id"], each["node_type"], each["status"]) for each in items] == [
        ("later", "agent", "not_run"),
        ("now", "agent", "success"),
    ]
