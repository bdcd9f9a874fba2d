"""Run by pycsw's own Python: serves a folder of records, and reloads it on GET /reload."""

import configparser
import sqlite3
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

import pycsw
from pycsw import server
from pycsw.core import admin, config

port, home = int(sys.argv[1]), Path(sys.argv[2])
database = f"sqlite:///{home}/records.db"
settings = configparser.ConfigParser()
settings.read_dict(
    {
        "server": {
            "home": str(Path(pycsw.__file__).parent),
            "url": f"http://127.0.0.1:{port}/",
            "maxrecords": "5",
            "profiles": "apiso",
        },
        "manager": {"transactions": "false"},
        "metadata:main": {
            "identification_title": "Harbour catalogue",
            "identification_keywords": "tides",
            "identification_keywords_type": "theme",
            "contact_email": "desk@example.org",
        },
        "repository": {"database": database, "table": "records"},
    }
)
admin.setup_db(database, "records", str(home))


def application(environment, respond):
    status, body = "200 OK", b"<done/>"
    if environment["PATH_INFO"] == "/reload":
        with sqlite3.connect(home / "records.db") as connection:
            connection.execute("DELETE FROM records")
        admin.load_records(config.StaticContext(), database, "records", str(home / "records"))
    elif environment["PATH_INFO"] == "/robots.txt":
        body = b"User-agent: *\nDisallow: /csw\n"
    else:
        environment["local.app_root"] = settings["server"]["home"]
        status, body = server.Csw(settings, environment).dispatch_wsgi()
    respond(status, [("Content-Type", "application/xml"), ("Content-Length", str(len(body)))])
    return [body]


make_server("127.0.0.1", port, application).serve_forever()
