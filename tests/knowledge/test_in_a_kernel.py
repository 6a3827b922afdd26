"""Memory, skills and the notebook's tools, from a real kernel to the scripted model."""

import pytest

from jupyter_agent.knowledge.memory import Memories, Memory
from jupyter_agent.testing import Call, Reply, ScriptedModel
from support.kernels import Kernel

LESSON = "ledger.txt is in cp1252, so pass that encoding."


@pytest.mark.slow
def test_a_lesson_saved_in_one_kernel_reaches_the_model_in_another(project, root):
    memories = Memories(project)
    with memories._db.transaction():
        for number in range(1000):
            memories.save(Memory(f"Load turbine file {number} and show its total by month."))

    with ScriptedModel(Call("save_memory", content=LESSON), default="Done.") as model:
        with Kernel(root, env=model.environ) as first:
            first.run("%agent remember how to read it", answers=["y"])
        with Kernel(root, env=model.environ) as second:
            second.run("%agent load the rainfall file and show it")
            second.run("%agent load the ledger file and show it")
    unrelated, related = model.requests[-2:]
    assert LESSON not in unrelated.text and LESSON in related.prompt
    assert "turbine" not in related.text


@pytest.mark.slow
def test_the_notebooks_tools_and_a_manual_skill(root):
    skill = root / "analysis/skills/house-style/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Ours.\nmode: manual\n---\nAlways use furlongs.")
    calls = Reply(
        Call("ask_user", question="Which factor?", options=["two", "three"]),
        Call("run_python", code="tripled = [3 * n for n in numbers]; print('made')"),
        Call("inspect_variable", name="tripled"),
    )
    with ScriptedModel("Hi.", calls, "Done.") as model, Kernel(root, env=model.environ) as kernel:
        kernel.run("numbers = [1, 2]")
        kernel.run("%agent hello")
        kernel.run("%agent /house-style scale them", answers=["2", "y"])
        assert kernel.value("tripled") == "[3, 6]"
    assert "house-style" not in model.requests[0].text
    assert "furlongs" in model.requests[1].prompt
    asked, ran, inspected = model.requests[2].results
    assert asked["answer"] == "three"
    assert ran["variables"] == ["tripled"] and "made" in ran["output"]
    assert inspected["sample"] == [3, 6]
