"""The threads that notmuch, a real mail indexer, builds from an mbox."""

import json
import mailbox
import os
import shutil
import subprocess

from tests.support.needs import need


def rebuilt(mbox, folder):
    """Each thread, as a map from its Message-IDs to those of their parents."""
    need(shutil.which("notmuch"), "run .ci/setup/notmuch.sh")
    (folder / "mail").mkdir()
    (folder / "export.mbox").write_bytes(mbox)
    (folder / "config").write_text(f"[database]\npath={folder / 'mail'}\n")
    mails = mailbox.mbox(folder / "export.mbox")
    for number in mails.iterkeys():  # notmuch reads one mail a file.
        (folder / "mail" / str(number)).write_bytes(mails.get_bytes(number))
    mails.close()

    def notmuch(*arguments):
        settings = os.environ | {"NOTMUCH_CONFIG": str(folder / "config")}
        return subprocess.check_output(["notmuch", *arguments], env=settings)

    def parents(nodes, parent):
        for mail, replies in nodes:
            yield mail["id"], parent
            yield from parents(replies, mail["id"])

    notmuch("new", "--quiet")
    threads = json.loads(notmuch("show", "--format=json", "--body=false", "*"))
    return [dict(parents(thread, "")) for thread in threads]
