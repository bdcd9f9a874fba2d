"""A folder of archives: which of its parts become tasks, and what it says of the others."""

from tests.conformance.kinds.indexed import MHonArcOnDiskSample
from tests.support.archive import Archive
from tests.support.mail import listed


def archive_in(folder, host):
    sample = MHonArcOnDiskSample(host, folder)
    sample.add("2015-03-01T12:00")
    sample.publish()


def names_in(result):
    return sorted(one.url.rpartition("/")[2] for one in result.errors)


def test_mailmans_public_folder_gives_the_lists_that_it_links_to(sheaf, host, tmp_path):
    public, private = tmp_path / "archives/public", tmp_path / "archives/private"
    public.mkdir(parents=True)
    for name in ("keepers", "pilots", "board"):
        archive_in(private / name, host)
    (private / "keepers.mbox").mkdir()
    (public / "keepers").symlink_to(private / "keepers")
    (public / "keepers.mbox").symlink_to(private / "keepers.mbox")
    (public / "pilots").symlink_to("../private/pilots")
    sheaf.run("harvest", public)
    assert sorted(one["source"] for one in sheaf.export().values()) == ["keepers", "pilots"]


def test_a_list_that_mailman_makes_private_is_hidden_until_its_link_is_back(
    harvester, host, tmp_path
):
    public, private = tmp_path / "archives/public", tmp_path / "archives/private"
    public.mkdir(parents=True)
    for name in ("keepers", "pilots"):
        archive_in(private / name, host)
        (public / name).symlink_to(private / name)
    whole = harvester.harvest(public, public=True)

    def seen_by_visitors():
        statuses = [harvester.do(harvester.index.source_status(name)) for name in whole.members]
        return [one.record.name for one in statuses if not one.record.hidden]

    for runs in ("keepers", whole.task):
        assert [harvester.harvest(name).status for name in whole.members] == ["complete"] * 2
        assert seen_by_visitors() == ["keepers", "pilots"]
        (public / "keepers").unlink()
        harvester.harvest(runs)
        assert (seen_by_visitors(), len(harvester.documents())) == (["pilots"], 2)
        (public / "keepers").symlink_to(private / "keepers")


def test_deeper_archives_are_found_and_other_content_is_named(harvester, host, tmp_path):
    root = tmp_path / "archives"
    for path in ("archives/old/2009/keepers", "archives/new/keepers", "outside"):
        archive_in(tmp_path / path, host)
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "alias").symlink_to(root / "new")
    for name in ("minutes.pdf", "old/rota.odt", "old/logo.png", "index.html", ".htaccess"):
        (root / name).write_bytes(b"\0")
    result = harvester.harvest(root)
    assert (result.status, names_in(result)) == ("partial", ["link", "minutes.pdf", "rota.odt"])
    assert [harvester.harvest(name).added for name in result.members] == [1, 1]
    result = harvester.harvest(result.task, settings={"exclude": "link,*.pdf,old/*.odt"})
    assert (result.status, result.errors, len(result.members)) == ("complete", [], 2)


def test_documents_with_an_archive_deep_among_them_are_a_folder(harvester, host, tmp_path):
    archive_in(tmp_path / "site/attic/keepers", host)
    for name in ("oil.md", "wicks.md"):
        (tmp_path / "site" / name).write_text("Trim it.")
    assert harvester.do(harvester.admin.task(harvester.task(tmp_path / "site")))["kind"] == "folder"


def test_files_beside_the_archives_of_a_served_folder_are_named(harvester, host):
    host.pages["/pipermail/"] = listed(dict.fromkeys(["keepers/a", "old.zip", "a.css"]), "")[""]
    Archive(host, "keepers").fill(1, 1)
    result = harvester.harvest(f"{host.url}/pipermail/")
    assert (result.status, names_in(result)) == ("partial", ["old.zip"])
    assert result.members == ["keepers"]
