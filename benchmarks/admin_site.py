"""Django's admin as `runserver` serves it, with 60 users: `python admin_site.py FOLDER PORT`."""

import sys

import django
from django.conf import settings
from django.core.management import call_command

folder, port = sys.argv[1:]
CONTEXT = ("template.context_processors.request", "contrib.auth.context_processors.auth")
settings.configure(
    DEBUG=True,
    SECRET_KEY="for this benchmark alone",
    ROOT_URLCONF=__name__,
    STATIC_URL="static/",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/site.db"}},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    INSTALLED_APPS=[
        f"django.contrib.{name}"
        for name in ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    *(f"django.{name}" for name in CONTEXT),
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
)
django.setup()

from django.contrib import admin  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.urls import path  # noqa: E402

urlpatterns = [path("admin/", admin.site.urls)]

call_command("migrate", verbosity=0)
User.objects.create_superuser("admin", password="admin")
User.objects.bulk_create(User(username=f"user{number:02}") for number in range(60))
call_command("runserver", f"127.0.0.1:{port}", use_reloader=False, skip_checks=True)
