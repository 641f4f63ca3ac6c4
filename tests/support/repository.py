"""A real git repository."""

import subprocess


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-b", "main")
        self.commit()

    def git(self, *arguments):
        who = ["-c", "user.name=Ana", "-c", "user.email=ana@example.org"]
        ran = subprocess.run(["git", *who, *arguments], cwd=self.folder, capture_output=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.decode().strip()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def commit(self):
        with (self.folder / "code").open("a") as file:
            file.write("more\n")
        self.git("add", "code")
        self.git("commit", "-m", "More")
        return self.head
