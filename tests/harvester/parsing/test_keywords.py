from harvester.parsing.keywords import keywords_of

POST = """On Monday 2 March 2015, South Pier wrote:
> The barometer and the anemometer both failed.

The relief valve sticks in frost. A heater on the relief valve cures it, and the compressor starts.
See https://example.org/manuals/heater

--\x20
North Station, harbourmaster
_______________________________________________
Keepers mailing list
"""


def test_keywords_come_from_the_authors_own_words():
    keywords = keywords_of("Re: [keepers] Compressor trouble", POST, "North Station")
    assert keywords[:2] == ["compressor", "relief valve"]
    unwanted = {
        "barometer",
        "harbourmaster",
        "keepers",
        "mailing",
        "the",
        "monday",
        "manuals",
        "pier",
    }
    assert not unwanted & {word for keyword in keywords for word in keyword.split()}
    assert len(keywords) <= 8


def test_stop_words_of_the_texts_own_language_are_left_out():
    text = "Nous avons une lentille dans le phare, mais elle est avec nous pour toujours."
    assert set(keywords_of("", text)) <= {"lentille", "phare"}
    assert "lentille" in keywords_of("", text)


def test_a_scrubbed_stub_adds_none():
    stub = "An HTML attachment was scrubbed...\nURL: </pipermail/l/attachments/1/attachment.html>"
    assert keywords_of("Lantern", stub) == ["lantern"]


def test_no_keyword_gives_away_a_masked_address():
    keywords = keywords_of("To keeper at pierhead.org", "Write to keeper na lighthouses.cz today")
    assert not {"pierhead.org", "lighthouses.cz"} & set(keywords)
