"""Root leaves another user's HOME to that user."""

import os
import pwd

import pytest

from envhealth.infra import files

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Acting for another user needs root")


@pytest.fixture
def user(tmp_path):
    user = pwd.getpwnam("nobody")
    os.chown(tmp_path, user.pw_uid, user.pw_gid)
    return user.pw_uid, user.pw_gid


def test_all_that_a_tick_as_root_makes_belongs_to_the_owner(site, home, user):
    home /= "deeper"
    site.tick(FREEANIMA_HOME=str(home))
    made = [home.parent, home, *home.iterdir()]
    assert {"habitat.sqlite3", "habitat.lock", "secret-key", "env-health.lock"} < {
        path.name for path in made
    }
    assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {user}


def test_a_file_that_a_link_in_home_points_to_is_not_given_away(home, user, tmp_path):
    (roots := tmp_path / "roots").touch()
    files.write(home / "first", b"")
    for name in ("lock", "copy"):
        (home / name).symlink_to(roots)
    files.unlock(files.lock(home / "lock"))
    files.write(home / "copy", b"ours")
    assert (roots.stat().st_uid, roots.read_bytes()) == (0, b"")
