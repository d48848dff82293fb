import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import tb_optrace
from tests.support.fuzzing import VERSION_1
from tests.support.server import tensorboard

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_a_wheel_built_from_the_source_archive_works_alone(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(
            ".*venv*", ".git", "node_modules", "static", "logs", ".*_cache"
        ),
    )
    run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path, source)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {
        "tb_optrace/plugin/static/index.js",
        "tb_optrace/plugin/static/layout-worker.js",
    } <= set(names)
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"tb_optrace"}

    python = tmp_path / "env" / "bin" / "python"
    run(UV, "venv", "--python", sys.executable, tmp_path / "env")
    run(UV, "pip", "install", "--python", python, wheel)
    assert "watched" in run(python.with_name("tb-optrace"), "steps", VERSION_1, cwd=tmp_path)
    with tensorboard(VERSION_1, python=python) as server:
        server.wait_for(tb_optrace.load(VERSION_1).runs())
        assert b"OpTrace" in server.raw("static/index.js")[2]


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (ROOT / "frontend" / "package-lock.json").read_text()
