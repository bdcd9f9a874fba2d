"""Types of resource, as the labels of the COAR Resource Types vocabulary."""

import re
from functools import lru_cache

# A label, its broader one, and its spellings in lower case without spaces or punctuation.
# The first that fits counts.
_TYPES = (
    ("doctoral thesis", "thesis", r"(doctora|phd).*|.*the(sis|se)(de)?(doctora|phd).*"
     r"|doktora(tezi)?|tes(e|is)(de)?do[cu]tora.*|thèsededoctorat"),
    ("master thesis", "thesis", r"masters?(thesis|dissertation|arbeit)|thesis(masters?|m[as]c?)"
     r"|yükseklisans(tezi)?|.*demestrado|tesisdemaestría"),
    ("bachelor thesis", "thesis", r"(bachelors?|undergraduate|honou?rs|senior)(thesis|arbeit)"
     r"|thesis(bachelors?|b[as]c?)"),
    ("thesis", "", r".*((?<!syn)(?<!hypo)(?<!pros)thes[ie]s|dissertation).*|th[eè]se|tesis?|tese"
     r"|etd|tez|dissertação"),
    ("book review", "review", ""),
    ("review article", "journal article", ""),
    ("research article", "journal article", "originalarticle"),
    ("editorial", "journal article", ""),
    ("corrigendum", "journal article", "erratum"),
    ("journal article", "", r"article(scholarly.*)?|artigo|artículo|artikel|makale"
     r"|journal(paginated|onlineunpaginated)"),
    ("newspaper article", "", ""),
    ("journal", "", "revuejournal"),
    ("preprint", "", ""),
    ("working paper", "", "discussionpaper"),
    ("conference paper", "conference output", "inproceedings"),
    ("conference poster", "conference output", ""),
    ("conference presentation", "conference output", ""),
    ("conference proceedings", "conference output", "(conference)?proceedings?"),
    ("conference output", "", "conference(object|item|orworkshopitem|contribution)?"),
    ("book part", "", "(book)?chapter|book(section|contribution|item)"),
    ("book", "", "monograph(orbook)?|livro|libro|livre|buch"),
    ("technical report", "report", "techreport"),
    ("research report", "report", ""),
    ("report", "", "reportorpaper|researchpaperorreport"),
    ("review", "", ""),
    ("survey data", "dataset", ""),
    ("dataset", "", "data|researchdata|nongeographicdataset|publicationsdataset"),
    ("software", "", "computerprogram|analyticalsoftware"),
    ("map", "cartographic material", "maps"),
    ("cartographic material", "", "cartographic"),
    ("video", "moving image", "videorecording"),
    ("moving image", "image", "film|audiovisual"),
    ("still image", "image", "photo(graph)?s?|image(jpeg|png|tiff)"),
    ("image", "", "3dimage"),
    ("sound", "", "audio|soundrecording.*|recording(oral|musical|acoustical)"),
    ("musical notation", "", "notatedmusic|musicalscore"),
    ("lecture", "", ""),
    ("letter", "", ""),
    ("manuscript", "", ""),
    ("patent", "", ""),
    ("learning object", "", ""),
    ("website", "", ""),
    ("interactive resource", "", ""),
    ("text", "", ""),
    ("other", "", "misc|autreother"),
)  # fmt: skip
_BROADER = {label: broader for label, broader, _ in _TYPES}
_LABELS = {label.replace(" ", ""): label for label in _BROADER}
# A type that is given as a COAR URI is stored as its last part.
_CODES = {
    "c46ec": "thesis", "cdb06": "doctoral thesis", "cbdcc": "master thesis",
    "c7a1f": "bachelor thesis", "c6501": "journal article", "c2df8fbb1": "research article",
    "cdcae04bc": "review article", "c816b": "preprint", "c8042": "working paper",
    "cc94f": "conference output", "c5794": "conference paper", "c6670": "conference poster",
    "c2f33": "book", "c3248": "book part", "c93fc": "report", "c18gh": "technical report",
    "cddb1": "dataset", "c5ce6": "software", "cc513": "image", "c12ce": "video",
    "c18cc": "sound", "c12cd": "map", "c18cf": "text", "c1843": "other",
}  # fmt: skip


@lru_cache(2**10)
def terms(value: str) -> tuple[str, ...]:
    """The label for a type and then its broader ones, or none if the type is unknown."""
    key = _key(value.rpartition("/")[2] if value.startswith(("http", "info:")) else value)
    fitting = (label for label, _, spellings in _TYPES if key and re.fullmatch(spellings, key))
    label, found = _LABELS.get(key) or _CODES.get(key) or next(fitting, ""), []
    while label:
        found.append(label)
        label = _BROADER[label]
    return tuple(found)


def synonym(typed: str) -> str:
    """The label that a filter means. `photograph` has none: it must not find all still images."""
    return {**_LABELS, "article": "journal article", "theses": "thesis"}.get(_key(typed), "")


def _key(value: str) -> str:
    return re.sub(r"[\W_]", "", value[:200].lower())
