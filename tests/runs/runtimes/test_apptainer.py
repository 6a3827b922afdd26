from support.launches import make_bench


def test_an_image_that_came_with_a_project_is_not_started_to_list_its_interpreters(
    request, tmp_path
):
    bench = make_bench(request, tmp_path, "apptainer")
    image = bench.project / "image"
    image.mkdir()
    (image / ".singularity.d").mkdir()
    program = tmp_path / "apptainer"
    program.write_text("#!/bin/sh\necho bash\n")
    program.chmod(0o755)
    target = bench.target({"image": str(image)})
    kernel = target.kernel.model_copy(update={"apptainer": str(program)})
    target = target.model_copy(update={"kernel": kernel})
    assert bench.runtime.interpreters(target) == {"bash"}
    (bench.project / "jupyter-agent.toml").touch()
    assert bench.runtime.interpreters(target) is None
