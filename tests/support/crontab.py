SCRIPT = """#!/bin/sh
here=$(dirname "$0")
if [ "$1" = -l ]; then
    [ -e "$here/list-fails" ] && { echo "crontab: permission denied" >&2; exit 1; }
    [ -e "$here/table" ] || { echo "no crontab for someone" >&2; exit 1; }
    exec cat "$here/table"
fi
[ -e "$here/refuses" ] && { echo "errors in crontab file" >&2; exit 1; }
[ -e "$here/forgets" ] || cp "$1" "$here/table"
"""


class ScratchCrontab:
    """Stands in for the crontab program, so that no test touches the real table."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.table = folder / "table"
        self.executable = folder / "crontab"
        self.executable.write_text(SCRIPT)
        self.executable.chmod(0o755)
        self.setting = f"CRONTAB_EXECUTABLE = {str(self.executable)!r}\n"

    def run_job(self, site, status=0):
        """Run the tick's line as cron would: \\% unescaped, in an empty environment."""
        (line,) = [line for line in self.table.read_text().splitlines() if "(envhealth" in line]
        schedule, command = line[:12], line[12:]
        assert schedule == "*/5 * * * * "
        assert "%" not in command.replace("\\%", "")
        bare = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={self.folder}"]
        return site.execute([*bare, "/bin/sh", "-c", command.replace("\\%", "%")], status=status)
