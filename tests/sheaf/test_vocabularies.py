"""Standard terms for types, rights and languages."""

import pytest
from packaging.licenses import canonicalize_license_expression

from sheaf.vocabularies import languages, resource_types, rights


@pytest.mark.parametrize(
    ("value", "terms"),
    [
        ("Thesis or Dissertation", ("thesis",)),
        ("info:eu-repo/semantics/doctoralThesis", ("doctoral thesis", "thesis")),
        ("http://purl.org/coar/resource_type/c_bdcc", ("master thesis", "thesis")),
        ("Master's thesis", ("master thesis", "thesis")),
        ("thesis (b.a.)", ("bachelor thesis", "thesis")),
        ("JournalArticle", ("journal article",)),
        ("book section", ("book part",)),
        ("video", ("video", "moving image", "image")),
        ("evidence synthesis", ()),
        ("peerreviewed", ()),
        ("?", ()),
    ],
)
def test_types(value, terms):
    assert resource_types.terms(value) == terms


@pytest.mark.parametrize(
    ("statement", "terms"),
    [
        ("https://creativecommons.org/licenses/by/4.0/deed.en", "CC-BY-4.0,CC-BY"),
        ("CC-BY-4.0", "CC-BY-4.0,CC-BY"),
        ("cc_by_nc_nd", "CC-BY-NC-ND"),
        ("Attribution 3.0 United States", "CC-BY-3.0-US,CC-BY"),
        ("http://creativecommons.org/licenses/by-nc/3.0/us/", "CC-BY-NC"),
        ("http://creativecommons.org/licenses/by-nd-nc/1.0/", "CC-BY-NC-ND-1.0,CC-BY-NC-ND"),
        ("Creative Commons Attribution – Non Commercial (v3.0) License", "CC-BY-NC-3.0,CC-BY-NC"),
        ("Creative Commons Attribution-Noncommerical-Share Alike", "CC-BY-NC-SA"),
        ("CC BY 4.0 International NoDerivatives", "CC-BY-ND-4.0,CC-BY-ND"),
        ("Under CC BY 2.0. The CC0 waiver applies to the data.", "CC-BY-2.0,CC-BY"),
        ("http://creativecommons.org/publicdomain/zero/1.0/", "CC0-1.0"),
        ("https://opendatacommons.org/licenses/by/1-0/", "ODC-By-1.0"),
        ("info:eu-repo/semantics/openAccess", "open access"),
        ("Not in the public domain", ""),
        ("Attribution is requested", ""),
        ("Copyright MIT", ""),
    ],
)
def test_rights(statement, terms):
    assert ",".join(rights.terms(statement)) == terms


def test_each_creative_commons_id_is_in_spdx_and_maps_to_itself():
    for id in rights.CC_IDS:
        assert canonicalize_license_expression(id) == id == rights.terms(id)[0]


@pytest.mark.parametrize(
    ("value", "terms"),
    [
        ("ger", ("de",)),
        ("en_US", ("en",)),
        ("Welsh", ("cy",)),
        ("http://id.loc.gov/vocabulary/iso639-2/baq", ("eu",)),
        ("en fr", ("en", "fr")),
        ("no linguistic content", ()),
        ("yap", ()),
        ("", ()),
    ],
)
def test_languages(value, terms):
    assert languages.terms(value) == terms
