"""Run by Invenio's own Python: its OAI-PMH server, over the index `records` of an OpenSearch."""

import sys

from flask import Flask
from invenio_db import InvenioDB, db
from invenio_i18n import InvenioI18N
from invenio_oaiserver import InvenioOAIServer
from invenio_oaiserver.models import OAISet
from invenio_oaiserver.views.server import blueprint
from invenio_pidstore import InvenioPIDStore
from invenio_records import InvenioRecords
from invenio_search import InvenioSearch
from lxml import etree

port, home, opensearch = sys.argv[1:]


def dublin_core(pid, record):
    root = etree.Element("{http://www.openarchives.org/OAI/2.0/oai_dc/}dc")
    title = etree.SubElement(root, "{http://purl.org/dc/elements/1.1/}title")
    title.text = record["_source"]["title"]
    return root


app = Flask("invenio", instance_path=home)
app.config.update(
    SECRET_KEY="tokens",
    SQLALCHEMY_DATABASE_URI=f"sqlite:///{home}/invenio.db",
    SEARCH_HOSTS=[opensearch],
    OAISERVER_ID_PREFIX="oai:example.org:",
    OAISERVER_RECORD_INDEX="records",
    OAISERVER_PERCOLATOR_DEDICATED_INDEX=False,
    OAISERVER_PAGE_SIZE=4,
    OAISERVER_REGISTER_SET_SIGNALS=False,
    OAISERVER_METADATA_FORMATS={"oai_dc": {"serializer": dublin_core}},
)
for extension in (InvenioI18N, InvenioDB, InvenioRecords, InvenioPIDStore, InvenioSearch):
    extension(app)
InvenioOAIServer(app)
app.register_blueprint(blueprint)
with app.app_context():
    db.create_all()
    for name in ("empty", "quiet", "busy"):
        db.session.add(OAISet(spec=name, search_pattern=f"topic:{name}", system_created=False))
    db.session.commit()
app.run("127.0.0.1", int(port))
