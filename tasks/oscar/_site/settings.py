"""Configures Django and Oscar."""

from datetime import UTC, datetime

import django
import oscar
from django.conf import settings
from django.utils import timezone

NOW = datetime(2024, 6, 3, 10, tzinfo=UTC)
#: Code, name and charge.
SHIPPING = (("standard", "Standard delivery", "3.95"), ("express", "Express delivery", "9.50"))
_HERE = "tasks.oscar._site"
_TEMPLATES = {
    # Oscar's own asks a public host for jQuery, and offers a review's score only as icons,
    # which the accessibility tree lacks.
    "oscar/base.html": """{% extends "oscar/base.html" %}{% load static %}
        {% block cdn_scripts %}
        <script src="{% static "oscar/js/jquery/jquery.min.js" %}"></script>
        {% endblock %}
        {% block tracking %}<style>
        .reviewrating select { display: block !important }
        .reviewrating .star-rating { display: none }
        </style>{% endblock %}""",
    # Oscar's own is a note to developers, with links to public sites.
    "oscar/checkout/payment_details.html": """{% extends "oscar/checkout/payment_details.html" %}
        {% block payment_details_content %}<p>You pay on delivery.</p>
        <a id="view_preview" href="{% url 'checkout:preview' %}" class="btn btn-primary btn-lg">
        Continue</a>{% endblock %}""",
}
_LOADERS = [
    ("django.template.loaders.locmem.Loader", _TEMPLATES),
    "django.template.loaders.app_directories.Loader",
]
_CONTEXT = [
    "django.template.context_processors.request",
    "django.template.context_processors.i18n",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
    "oscar.apps.search.context_processors.search_form",
    "oscar.apps.checkout.context_processors.checkout",
    "oscar.apps.communication.notifications.context_processors.notifications",
    "oscar.core.context_processors.metadata",
]


def configure() -> None:
    timezone.now = lambda: NOW  # before the modules that take it from there
    from oscar import defaults

    shop = {name: value for name, value in vars(defaults).items() if name.isupper()} | {
        "OSCAR_SHOP_NAME": "Larkfield",
        "OSCAR_PRODUCTS_PER_PAGE": 12,
        "OSCAR_THUMBNAILER": f"{_HERE}.pictures.Thumbnailer",
        "OSCAR_DELETE_IMAGE_FILES": False,
        "OSCAR_INITIAL_ORDER_STATUS": "Pending",
        "OSCAR_ORDER_STATUS_PIPELINE": {
            "Pending": ("Processing", "Cancelled"),
            "Processing": ("Shipped", "Cancelled"),
            "Shipped": (),
            "Cancelled": (),
        },
        "HAYSTACK_CONNECTIONS": {"default": {"ENGINE": f"{_HERE}.search.Engine"}},
        "HAYSTACK_SIGNAL_PROCESSOR": "haystack.signals.BaseSignalProcessor",
    }
    database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": "shop.sqlite3",  # in the copy's folder
        # So that scoring never sees half of a request's work.
        "ATOMIC_REQUESTS": True,
        "OPTIONS": {
            "timeout": 30,
            "transaction_mode": "IMMEDIATE",
            "init_command": "PRAGMA synchronous = OFF",
        },
    }
    settings.configure(
        **shop,
        SECRET_KEY="The shop holds only invented data.",
        ALLOWED_HOSTS=["127.0.0.1"],
        INSTALLED_APPS=[each for each in oscar.INSTALLED_APPS if each != "django.contrib.admin"],
        DATABASES={"default": database},
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
        # A cache would carry what the server saw as it warmed up into every copy.
        CACHES={"default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"}},
        EMAIL_BACKEND="django.core.mail.backends.dummy.EmailBackend",
        MESSAGE_STORAGE="django.contrib.messages.storage.session.SessionStorage",
        MIDDLEWARE=[
            f"{_HERE}.visitor.as_own_user",
            "django.middleware.common.CommonMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            "oscar.apps.basket.middleware.BasketMiddleware",
            "django.contrib.flatpages.middleware.FlatpageFallbackMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "OPTIONS": {
                    "loaders": [("django.template.loaders.cached.Loader", _LOADERS)],
                    "context_processors": _CONTEXT,
                },
            }
        ],
        LOGGING={
            "version": 1,
            "handlers": {"log": {"class": "logging.StreamHandler", "level": "ERROR"}},
            "loggers": {"django.server": {"level": "CRITICAL"}},
            "root": {"handlers": ["log"]},
        },
        ROOT_URLCONF=f"{_HERE}.urls",
        LOGIN_REDIRECT_URL="/accounts/",
        SITE_ID=1,
        STATIC_URL="/static/",
        MEDIA_URL="/pictures/",
        MEDIA_ROOT="media",
        LANGUAGE_CODE="en-gb",
        LANGUAGES=[("en-gb", "English")],
        USE_I18N=False,
        TIME_ZONE="UTC",
    )
    django.setup()
