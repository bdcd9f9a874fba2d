"""How much of a Pipermail archive its previews make searchable, and whether they link rightly.

python -m benchmarks.previews FOLDER...    each one an unpacked archive
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.compare import served
from indexer_service.analysis.tokens import terms
from tests.support.command import Sheaf


def is_same_post(preview: dict, page: dict) -> bool:
    """A text file loses accents and a page loses attachments, so most words of the shorter do."""
    ids = {preview["message_id"], page["message_id"]} - {""}
    fewer, more = sorted(({*terms(one["text"])} for one in (preview, page)), key=len)
    return preview["url"] == page["url"] and len(ids) < 2 and len(fewer & more) >= len(fewer) / 2


def check(folder: Path) -> None:
    with served(folder.parent) as host, tempfile.TemporaryDirectory() as data:
        sheaf, url = Sheaf(data), f"{host}/{folder.name}/"
        requests = sheaf.harvest(url, "--preview-only")["requests"]
        early = sheaf.export()
        sheaf.harvest(url)
        pages = sheaf.export()
    previews = [one for one in early.values() if one["preview"]]
    gone = sum(one["id"] not in pages for one in previews)
    right = sum(is_same_post(one, pages[one["id"]]) for one in previews if one["id"] in pages)
    print(
        f"{folder.name}: {len(early.keys() & pages):,} of {len(pages):,} posts after {requests:,} "
        f"requests; of {len(previews):,} previews, {gone} link to a missing page and "
        f"{len(previews) - gone - right} differ from theirs"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check(Path(name).resolve())
