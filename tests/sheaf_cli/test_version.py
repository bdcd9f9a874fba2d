from importlib.metadata import version


def test_the_version_is_shown_even_with_a_broken_settings_file(sheaf):
    assert "--version" in sheaf.run("--help").stdout
    (sheaf.data / "sheaf.toml").write_text("[")
    assert sheaf.run("--version").stdout == f"sheaf {version('sheaf')}\n"
