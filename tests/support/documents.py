"""One of each thing that the pages can show."""

QUOTE = "\n".join(f"> quoted line {number}" for number in range(8))


def post(id, title, text, author="North Station", date="2015-03-02T10:00:00Z", **more):
    return {
        "id": id,
        "url": f"https://lists.example.org/keepers/{id}.html",
        "title": title,
        "text": text,
        "author": author,
        "address": f"{author.split()[0].lower()}@example.org",
        "date": date,
        "source": "keepers",
        "kind": "pipermail",
        "message_id": f"{id}/x+y@example.org",
        **more,
    }


QUESTION = post("ask", "Fog signal stalls", "The compressor stalls. See https://example.org/log.")
ANSWER = post(
    "answer",
    "Re: Fog signal stalls",
    f"{QUOTE}\n\nDrain the compressor, or write to south@example.org.\n\n> one line\nYes.",
    "South Station",
    "2015-04-01T09:00:00Z",
    references=[QUESTION["message_id"]],
)
COPY = QUESTION | {"id": "copy", "source": "mirror", "url": "https://mirror.example.org/ask"}
PREVIEW = post("early", "Lens polish", "Rouge works.", preview=True)
NAMESAKE = post("later", "Lens polish", "Is rouge still sold?", date="2015-12-01T00:00:00Z")
PRIVATE = post("wages", "Wages of the board", "A confidential raise.", audience=["board"])
REPORTS = [
    post(f"report{n}", f"Report {n}", "The lantern is lit.", date=f"{2001 + n % 9}-06-01T00:00:00Z")
    for n in range(45)
]
CHAT = {
    "id": "chat",
    "url": "https://logs.example.org/harbour/2015-03-02.html#t1",
    "title": "#harbour, 2 March 2015",
    "text": "<pilot> is the buoy adrift?\n<tender> it is moored\n<tender> with a new shackle",
    "date": "2015-03-02T11:00:00Z",
    "source": "harbour",
    "kind": "irc",
    "extra": {"speakers": ["pilot", "tender"], "anchors": ["t1", "t2", "t3"]},
}
RECORD = {
    "id": "record",
    "url": "https://data.example.org/records/7",
    "title": "Soundings of the outer bank",
    "text": "Bathymetry from three surveys.",
    "author": "Survey Office",
    "source": "charts",
    "kind": "oai-pmh",
    "keywords": ["tides"],
    "extra": {
        "identifiers": ["doi:10.5555/outer-bank", "uuid:7"],
        "bbox": [-9.5, 38.5, -9, 39],
        "type": ["Dataset"],
        "language": ["en"],
        "rights": ["CC0"],
        "publisher": "Harbour Board",
        "schema": "oai_dc",
        "raw": "<dc/>",
        "raw_type": "application/xml",
    },
}
ALL = [QUESTION, ANSWER, COPY, PREVIEW, NAMESAKE, PRIVATE, *REPORTS, CHAT, RECORD]
