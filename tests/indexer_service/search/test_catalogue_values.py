"""Filters and facets on what is derived from a record when it is indexed."""

import pytest
from msgspec.structs import replace

from sheaf.fields import details_of
from sheaf.record_details import RecordDetails, read_details
from tests.support.catalogue_records import ALL, DATACITE, DC, ISO, MARC, MODS, dublin_core
from tests.support.index_fixture import post

LONG = "Anyone may copy this work. " * 9 + "See creativecommons.org/licenses/by-nc/3.0/."
OTHERS = [
    replace(dublin_core("long", title="A", rights=LONG, type="masterThesis"), keywords=["drawn"]),
    post("photo", extra={"type": ["photograph"], "language": ["wel"], "sets": ["art:photos"]}),
    post("print", keywords=["drawn"], extra={"type": "still image", "rights": "Ask first"}),
]


@pytest.mark.parametrize(
    ("document", "titles", "contributors", "relations"),
    [
        (DATACITE, "Lotungen", ("Data curator", "Pilot, Chief"), ("Is part of", "hdl:1234/5")),
        (MODS, "Tonnen", ("Editor", "Pilot, Chief"), ("Is part of", "10.1234/notes")),
        (
            MARC,
            "Маяки Lighthouses",
            ("Translator", "Pilot, Chief"),
            ("Relation", "https://example.org/plates"),
        ),
        (
            ISO,
            "Riffe",
            ("Point of contact", "Pilot Office"),
            ("Larger work citation", "doi:10.1234/atlas"),
        ),
    ],
)
def test_details_in_each_schema(document, titles, contributors, relations):
    details = details_of(document)
    assert (" ".join(details.titles), details.contributors) == (titles, (contributors,))
    assert details.relations[-1] == relations


def test_a_broken_original_has_no_details_and_no_entity_is_read(tmp_path):
    assert read_details("dc", "<dc><title>") == read_details("dc", "") == RecordDetails()
    (file := tmp_path / "note").write_text("secret")
    original = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{file}">]><d><relation>&e;</relation></d>'
    assert "secret" not in str(read_details("dc", original))


def test_filters_take_standard_terms_and_the_original(indexer):
    indexer.write(*ALL, *OTHERS)
    for query, ids in {
        "type:thesis": "dc long",
        "type:doctoralThesis": "dc",
        'type:"doctoral dissertation"': "dc",
        "type:photograph": "photo",
        "type:image": "photo print",
        "type:article": "mods",
        'rights:"CC BY"': "dc",
        "rights:cc-by-4.0": "dc",
        'rights:"CC BY 3.0"': "",
        'rights:"CC BY-NC"': "long",
        "rights:CC0": "datacite",
        "rights:cc*": "dc datacite long",
        "rights:http*": "dc",
        'rights:"free to use"': "datacite",
        "language:English": "dc",
        "language:cy language:wel": "photo",
        "set:art": "photo",
        'publisher:"harbour press"': "dc",
        "contributor:pilot": "dc datacite mods marc iso",
        "10.1234/gauges": "dc",
        "title:(Gezeitentafeln OR Lotungen OR Tonnen)": "dc datacite mods",
        "title:(Маяки OR Riffe)": "marc iso",
        'title:"tables Gezeitentafeln"': "",
        "contributor:clerk": "dc",
        "contributor:example": "",
    }.items():
        assert indexer.ids(query) == set(ids.split()), query


def test_each_facet_counts_what_its_filter_finds(indexer):
    indexer.write(*ALL, *OTHERS)
    facets = indexer.search(facets=True).facets
    counts = {name: {one.value: one.count for one in facets[name]} for name in facets}
    assert counts["subject"] == {"Tide gauges": 1}
    assert counts["publisher"] == {"Harbour Press": 1}
    assert counts["set"] == {"art": 1, "art:photos": 1}
    assert counts["language"] == {"en": 1, "cy": 1}
    assert counts["type"]["thesis"] == 2 and "masterthesis" not in counts["type"]
    assert {"CC-BY-4.0", "CC-BY", "CC0-1.0", "Ask first"} <= set(counts["rights"])
    assert DC.extra["rights"][0] not in counts["rights"]
    for bucket in (one for buckets in facets.values() for one in buckets):
        assert indexer.search(bucket.filter).total == bucket.count, bucket
