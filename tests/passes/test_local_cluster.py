import subprocess
import sys


def test_a_script_needs_no_main_guard_and_runs_once(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,8\n")
    (tmp_path / "script.py").write_text(
        "import gradfit\nprint('start')\n"
        "print(gradfit.fit('t.csv', dask='local', threads=1).coefficients[0].round(6), __spec__)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("start\n1.9 None\n", "")
