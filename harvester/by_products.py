"""Tells by name which files lie beside a source's content without being part of it."""

import re

_IMAGE = re.compile(r"\.(?:png|gif|jpe?g|ico|svg|webp|avif|bmp|xbm|xpm)$", re.I)
_BY_PRODUCT = re.compile(
    # Styles, scripts and fonts of pages, and the schemas of records.
    r".*\.(?:css|s[ac]ss|less|m?js|map|woff2?|ttf|otf|eot|webmanifest|xsd|xslt?|dtd"
    # Checksums, settings, and the indexes and locks of other programs.
    r"|asc|sig|md5|sha\d*|ya?ml|toml|ini|cfg|conf|lock|pid|pck|pyc|tmp|bak|swp|msf|toc|idx"
    r"|index|plist|dbnames|dbr?index|ind\d+[a-e]?|cmeta|ibex[.\w]*|ev-summary[\w-]*)"
    r"|(?:readme|licen[cs]e|copying|changelog|makefile|gemfile|dockerfile|cname|(?:md5|sha\d+)sums"
    r"|robots|sitemap[\w-]*|latest|today|yesterday|current)(?:\.\w+){0,2}"
    r"|(?:index|header|footer|search|maillist|threads?|date|subject|author)\.(?:s?html?|php|cgi)"
    r"|archive_browser\.html|(?:package(?:-lock)?|composer|manifest|tsconfig)\.json"
    r"|(?:browserconfig|opensearch)\.xml|(?:msgFilterRules|popstate)\.dat|filterlog\.html"
    r"|(?:dovecot|courier).*|maildirfolder|maildirsize|subscriptions|table_of_contents"
    r"|Envelope Index.*",
    re.I | re.S,
)
# Besides dot files: the lock and backup files of editors, and what desktops leave behind.
_HIDDEN = re.compile(r"\.|~\$|#.*#$|.*~$|(?:thumbs\.db|desktop\.ini|__MACOSX)$", re.I)


def is_hidden(name: str) -> bool:
    return bool(_HIDDEN.match(name))


def is_image(name: str) -> bool:
    return bool(_IMAGE.search(name))


def is_by_product(path: str) -> bool:
    """Whether a run that does not read a file can still be complete."""
    name = path.rpartition("/")[2]
    return is_hidden(name) or is_image(name) or bool(_BY_PRODUCT.fullmatch(name))
