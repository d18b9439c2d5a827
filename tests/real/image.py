"""The action's image, built and run by buildah, which needs neither a daemon nor a registry."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Image:
    def __init__(self, buildah, folder):
        self._buildah = [buildah, "--storage-driver=overlay"]
        self._buildah += [f"--root={folder}/storage", f"--runroot={folder}/run"]
        settings = folder / "containers.conf"
        settings.write_text(
            '[containers]\nnetns = "host"\n'
            '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
        )
        self._env = os.environ | {"CONTAINERS_CONF": str(settings), "BUILDAH_ISOLATION": "chroot"}

    def build(self, base_tar):
        base = self._must("from", "scratch")
        self._must("add", base, str(base_tar), "/")
        self._must("config", "--env", f"PATH={_PATH}", base)
        self._must("commit", "--rm", base, "localhost/base")
        self._must(
            "build", "--pull-never", "--build-arg=BASE=localhost/base", "--tag=localhost/goldgate",
            f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro", str(ROOT),
        )  # fmt: skip

    def run(self, workspace, env):
        """The entry point, with the workspace's parent mounted and its paths rewritten."""
        config = json.loads(self._must("inspect", "--type=image", "localhost/goldgate"))
        outside = str(workspace.parent)
        variables = [
            f"--env={name}={text.replace(outside, '/github')}" for name, text in env.items()
        ]
        return self._call(
            "run", f"--volume={outside}:/github", f"--workingdir=/github/{workspace.name}",
            *variables, self._must("from", "--pull-never", "localhost/goldgate"),
            "--", *config["OCIv1"]["config"]["Entrypoint"],
        )  # fmt: skip

    def remove(self):
        self._call("rm", "--all")
        self._call("rmi", "--all", "--force")

    def _must(self, *args):
        done = self._call(*args)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def _call(self, *args):
        return subprocess.run(
            [*self._buildah, *args], env=self._env, capture_output=True, text=True, timeout=1200
        )
