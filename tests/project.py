"""A user's repository, and goldgate's command line run inside it."""

import contextlib
import json
import subprocess

from click.testing import CliRunner


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        if not (root / ".git").exists():
            self.git("init", "-q", "-b", "main")

    def git(self, *args):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        done = subprocess.run(["git", *identity, *args], cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def write(self, files):
        """Text, bytes, a list of records (written as JSON lines), or None to delete."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            content = jsonl(content) if isinstance(content, list) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def goldgate(self, *args, input=None):
        """Runs in this process, to spare the start-up. Has exit_code, stdout and stderr."""
        from goldgate.cli.main import cli

        with contextlib.chdir(self.root):
            return CliRunner().invoke(cli, args, input=input, catch_exceptions=False)

    def json(self, *args):
        result = self.goldgate(*args, "--format", "json")
        assert result.stdout.startswith("{"), result.output
        return json.loads(result.stdout)
