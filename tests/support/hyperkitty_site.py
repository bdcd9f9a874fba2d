"""A real HyperKitty, run by its own Python: hyperkitty_site.py FOLDER MAILMAN_URL.

It prints its port, then obeys one line of JSON at a time from standard input.
"""

import json
import sys
import threading
from email import message_from_string, policy
from wsgiref.simple_server import WSGIRequestHandler, make_server

import django
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from hyperkitty.tests import settings_test


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def start(folder, mailman_url):
    defaults = {name: value for name, value in vars(settings_test).items() if name.isupper()}
    ours = {
        "ALLOWED_HOSTS": ["127.0.0.1"],
        "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}},
        "MAILMAN_REST_API_URL": mailman_url,
        "HYPERKITTY_BATCH_MODE": True,
        "HAYSTACK_SIGNAL_PROCESSOR": "haystack.signals.BaseSignalProcessor",
        "CACHES": {"default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"}},
        # Tables made straight from the models take a fraction of the time.
        "MIGRATION_MODULES": {app.rpartition(".")[2]: None for app in defaults["INSTALLED_APPS"]},
        "LOGGING": {},
    }
    settings.configure(**defaults | ours)
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    server = make_server("127.0.0.1", 0, get_wsgi_application(), handler_class=Quiet)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def obey(order, *arguments):
    from hyperkitty.lib.incoming import add_to_list
    from hyperkitty.models import Email

    if order == "add":
        add_to_list(arguments[0], message_from_string(arguments[1], policy=policy.default))
    elif order == "delete":
        Email.objects.get(mailinglist__name=arguments[0], message_id=arguments[1]).delete()
    else:
        settings.HYPERKITTY_MBOX_EXPORT = arguments[0]


if __name__ == "__main__":
    print(start(*sys.argv[1:]), flush=True)
    for line in sys.stdin:
        obey(*json.loads(line))
        print("done", flush=True)
