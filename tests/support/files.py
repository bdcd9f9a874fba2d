"""Small PDF and office files, written from their specifications."""

import io
import zipfile
import zlib


def pdf_of(text, trailer=b"", repeats=1):
    content = b"BT /F1 12 Tf 20 700 Td (%b) Tj ET\n" % text.encode()
    stream = zlib.compress(content * repeats)
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources "
        b"<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        b"<< /Length %d /Filter /FlateDecode >>\nstream\n%b\nendstream" % (len(stream), stream),
    ]
    pdf, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(pdf)
        pdf += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    end = b"trailer\n<< /Size 5 /Root 1 0 R %b >>\nstartxref\n%d\n%%%%EOF\n" % (trailer, len(pdf))
    return pdf + table + end


def locked_pdf():
    keys = b"/O <%b> /U <%b>" % (b"11" * 32, b"22" * 32)
    return pdf_of(
        "locked", b"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 %b >>" % keys
    )


def docx_of(text):
    formats = "http://schemas.openxmlformats.org"
    cell = f"<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>"
    return _zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{formats}/package/2006/content-types"><Override '
            'PartName="/word/document.xml" ContentType="application/vnd.openxmlformats-'
            'officedocument.wordprocessingml.document.main+xml"/></Types>',
            "_rels/.rels": f'<Relationships xmlns="{formats}/package/2006/relationships">'
            f'<Relationship Id="a" Type="{formats}/officeDocument/2006/relationships/'
            'officeDocument" Target="word/document.xml"/></Relationships>',
            "word/document.xml": f'<w:document xmlns:w="{formats}/wordprocessingml/2006/main">'
            f"<w:body><w:tbl><w:tr>{cell}</w:tr></w:tbl></w:body></w:document>",
        }
    )


def odt_of(text):
    names = "urn:oasis:names:tc:opendocument:xmlns"
    return _zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.text",
            "content.xml": f'<o:document-content xmlns:o="{names}:office:1.0" '
            f'xmlns:t="{names}:text:1.0"><o:body><o:text><t:list><t:list-item><t:p>{text}</t:p>'
            "</t:list-item></t:list></o:text></o:body></o:document-content>",
        }
    )


def _zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()
