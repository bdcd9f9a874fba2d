"""Every shape of large mail. Each holds the word "wick" where a reader would come to it."""

HEAD = b"From: North Station <north@example.org>\nSubject: Lamp\nMessage-ID: <1@example.org>\n"
HTML = b"Content-Type: text/html\n\n"


def _level(number):
    return b'Content-Type: multipart/mixed; boundary="b%d"\n\n--b%d\n' % (number, number)


# The start, what is repeated, and the end.
SHAPES = {
    "short lines": (HEAD + b"\nwick\n", b"ab\n", b""),
    "short lines in a part": (HEAD + _level(0) + b"\nwick\n", b"ab\n", b""),
    "CRLF": (HEAD + _level(0) + b"\nwick\n", b"ab\r\n", b""),
    "escaped lines": (HEAD + b"\nwick\n", b">From \n", b""),
    "one line": (HEAD + "\nwick 🕯 ".encode(), b"a ", b""),
    "no blank line": (HEAD + b"wick\n", b"ab\n", b""),
    "many headers": (b"To: a\nDate: b\n", b"X-A: bcdefg\n", HEAD + b"\nwick"),
    "one folded header": (b"To: a\nReferences:", b" <a>\n", HEAD + b"\nwick"),
    "headers of a part": (HEAD + _level(0), b"X-A: bcdefg\n", b"\nwick"),
    "base64": (HEAD + b"Content-Transfer-Encoding: base64\n\nd2ljayAg\n", b"YWIg\n", b""),
    "HTML": (HEAD + HTML + b"wick", b"<p>ab", b""),
    "quoted HTML": (HEAD + HTML + b"wick" + b"<blockquote>" * 10 + b"<pre>", b"a\n", b""),
    "inline image": (HEAD + HTML + b'<img src="data:image/png;base64,', b"AAAA", b'">wick'),
    "nested parts": (HEAD + b"".join(map(_level, range(40))) + b"\nwick\n", b"ab\n", b""),
    "empty parts": (HEAD + _level(0) + b"\nwick\n", b"--b0\n\n", b""),
    "attachments": (
        HEAD + _level(0),
        b"Content-Type: text/plain; name=a.txt\n\n" + b"ab\n" * 60_000 + b"--b0\n",
        b"\nwick",
    ),
}


def large_mail(shape, size):
    start, unit, end = SHAPES[shape]
    return start + unit * (size // len(unit)) + end
