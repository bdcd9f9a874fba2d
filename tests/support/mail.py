"""Invented mail, and the containers that hold it."""

import subprocess
from email.utils import format_datetime


def mail_of(item, **headers):
    """From a conformance `Item`, or anything like it."""
    fields = {
        "From": "North Station <north@example.org>",
        "To": "keepers@example.org",
        "Subject": item.subject,
        "Date": format_datetime(item.time),
        "Message-ID": f"<{item.message_id}>",
    } | {name.replace("_", "-"): value for name, value in headers.items()}
    return "".join(f"{name}: {value}\n" for name, value in fields.items()) + f"\n{item.text}\n"


def mbox_of(items):
    return "".join(
        f"From north@example.org {item.time.ctime()}\n{mail_of(item)}\n" for item in items
    ).encode()


def grouped(items, period="%Y-%m"):
    groups = {}
    for item in items:
        groups.setdefault(item.time.strftime(period), []).append(item)
    return groups


def listed(pages, root):
    """The pages under `root`, with the plainest of folder listings: no times and no sizes."""
    folders = {}
    for path in pages:
        parts = path.split("/")
        for depth, name in enumerate(parts):
            entry = name if depth == len(parts) - 1 else f"{name}/"
            folders.setdefault("".join(f"{part}/" for part in parts[:depth]), set()).add(entry)
    listings = {
        folder: "<html><title>Index of /</title>"
        + "".join(f'<a href="{name.replace("#", "%23")}">{name}</a>\n' for name in sorted(names))
        + "</html>"
        for folder, names in folders.items()
    }
    return {root + path: page for path, page in (listings | pages).items()}


def write_epoch(path, changes):
    """A public-inbox epoch of ("m" or "d", mail) pairs. The same changes give the same commits."""
    subprocess.run(["git", "init", "-q", "--bare", path], check=True)
    script = "".join(
        "commit refs/heads/master\ncommitter List <list@example.org> 1420000000 +0000\ndata 0\n"
        f"deleteall\nM 100644 inline {name}\ndata {len(mail.encode())}\n{mail}\n"
        for name, mail in changes
    )
    command = ["git", "--git-dir", path, "fast-import", "--quiet", "--force"]
    subprocess.run(command, input=script.encode(), check=True)
