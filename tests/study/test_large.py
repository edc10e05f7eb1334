"""What a study does for large models: its dtype, its report before the control, and what it says beforehand."""

from pathlib import Path

from compose import Activations, Backbone
from compose.__main__ import main
from tests.engine.test_large import GB, SEVEN_B, configure, machine
from tests.study.harness import EXTRACT_ONLY, PROBES_ONLY, run


def test_a_run_folder_keeps_the_dtype_that_it_began_with(capsys):
    configure(Path("a"), dtype="bfloat16"), configure(Path("b"), dtype="bfloat16")
    run(*EXTRACT_ONLY, "--device", "cpu")
    run(*EXTRACT_ONLY, "--dtype", "bfloat16", models="c")
    run(*EXTRACT_ONLY, "--pooling", "mean", models="c")
    assert Activations.open("run/c/sizes/pooling-mean").manifest.inputs["dtype"] == "bfloat16"
    run("--dry_run", *EXTRACT_ONLY, "--device", "cuda", models="a b")
    said = capsys.readouterr().out
    assert "In float32, a takes" in said and "In bfloat16, b takes" in said


def test_the_report_exists_before_the_control_is_built(monkeypatch):
    load, seen = Backbone.of, []

    def draw(runs):
        Path("run/report.html").write_text(" ".join(sorted({one.subject.condition for one in runs[0].results})))
        return Path("run/report.html")

    def loading(source, chat):
        if source.spec.random_weights is not None:
            seen.append(Path("run/report.html").read_text())
        return load(source, chat)

    monkeypatch.setattr("compose.report.write_report", draw)
    monkeypatch.setattr(Backbone, "of", loading)
    run(*PROBES_ONLY, "--random_weights", "--report")
    assert seen == ["default"] and Path("run/report.html").read_text() == "default random-weights"


def test_a_dry_run_says_what_would_make_a_model_fit(monkeypatch, capsys):
    configure(Path("a"), **SEVEN_B)
    machine(monkeypatch, 8 * GB, [24 * GB])
    run("--dry_run", *EXTRACT_ONLY, "--dtype", "float32")
    said = capsys.readouterr().out
    assert "of the device's memory and" in said and "the GPU has 24.0 GB. Use --dtype bfloat16" in said


def test_fetch_says_that_it_cannot_get_kernels(capsys):
    configure(Path("a"), quantization_config={"quant_method": "mxfp4"})
    main(["fetch", "--models", "a", "b"])
    said = capsys.readouterr().out
    assert "a: fetched, but not the kernels" in said and "b: ready" in said


def test_scratch_without_the_right_to_link_names_the_fix(fails, monkeypatch):
    refusal = OSError(22, "A required privilege is not held by the client")
    refusal.winerror = 1314

    def symlink(*_, **__):
        raise refusal

    monkeypatch.setattr(Path, "symlink_to", symlink)
    assert "turn on Developer Mode" in fails(run, *EXTRACT_ONLY, "--scratch", "fast")
