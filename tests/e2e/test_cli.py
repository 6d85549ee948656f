from tests.support import cli


def test_a_failing_import_exits_2_with_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("x = 1\n1 / 0\n")
    done = cli("run", "imports=[mine]", cwd=tmp_path)
    assert done.returncode == 2
    assert "mine.py:2: ZeroDivisionError" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "runs").exists()


def test_a_missing_browser_says_how_to_get_one(tmp_path):
    done = cli("run", cwd=tmp_path, ROLLOUT_CHROMIUM="/nowhere/chromium")
    assert done.returncode == 2 and "apt-get install" in done.stderr
    assert cli("doctor", ROLLOUT_CHROMIUM="/nowhere/chromium").returncode == 1


def test_tasks_are_listed_without_a_browser():
    assert "125 tasks" in cli("tasks", "miniwob.*", ROLLOUT_CHROMIUM="/nowhere").stdout
    assert "shop.order" in cli("tasks", "conf/shop.yaml").stdout
    assert "calculator" in cli("tasks", "tasks/android").stdout
    assert cli("tasks", "nothing.*").returncode == 2
