"""The admin of an unchanged `django-admin startproject`, as `runserver` serves it, with 60 users.

`python admin_site.py FOLDER PORT`
"""

import os
import subprocess
import sys

import django
from django.core.management import call_command

folder, port = sys.argv[1:]
subprocess.run([sys.executable, "-m", "django", "startproject", "stock", folder], check=True)
sys.path.insert(0, folder)
os.environ["DJANGO_SETTINGS_MODULE"] = "stock.settings"
django.setup()

from django.contrib.auth.models import User  # noqa: E402

call_command("migrate", verbosity=0)
User.objects.create_superuser("admin", password="admin")
User.objects.bulk_create(User(username=f"user{number:02}") for number in range(60))
call_command("runserver", f"127.0.0.1:{port}", use_reloader=False, skip_checks=True)
