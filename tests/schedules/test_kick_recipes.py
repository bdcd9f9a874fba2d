"""The recipes in docs/kicks.md, as they stand there."""

import os
import re
import subprocess
from email.message import Message
from pathlib import Path
from types import SimpleNamespace

from tests.support.command import SHEAF, eventually

BLOCKS = re.findall(r"```\w+\n(.*?)```", Path("docs/kicks.md").read_text(), re.S)


def test_each_recipe_makes_a_post_searchable(sheaf, archive, tmp_path):
    with sheaf.serve("up", archive.fill(1, 1).url, "--delay", 0, "--period", "never") as server:
        token = sheaf.json("kickers", "add", "site", "--site", archive.host.url)["token"]
        (tmp_path / "header").write_text(f"Authorization: Bearer {token}\n")
        environment = {"PATH": os.environ["PATH"], "KICK_TOKEN": token, "HOME": "/nonexistent"}

        def recipe(marker):
            [text] = [block for block in BLOCKS if marker in block]
            text = text.replace("https://search.example.org", server.url)
            text = text.replace("/etc/mailman/sheaf-kick", str(tmp_path / "header"))
            return text.replace("/opt/sheaf/bin/sheaf", SHEAF).replace("the-kick-token", token)

        def shell(marker, mail):
            subprocess.run(
                ["sh", "-ec", recipe(marker)], input=mail.as_bytes(), env=environment, check=True
            )

        def handler(marker, mail):
            exec(recipe(marker), module := {})
            mailing_list = SimpleNamespace(internal_name=lambda: "keepers", host_name="example.org")
            module["process"](mailing_list, mail, {})

        for run, marker in [
            (shell, "--mail - --server"),
            (handler, "def process"),
            (shell, "curl -X"),
        ]:
            eventually(lambda: not server.owner.get("/v1/tasks/keepers").json()["running"])
            post, mail = archive.post(), Message()
            mail["List-Id"], mail["Message-ID"] = "<keepers.example.org>", f"<{post.message_id}>"
            archive.publish()
            run(marker, mail)
            eventually(lambda post=post: server.total(post.text.split()[-1]) == 1)
