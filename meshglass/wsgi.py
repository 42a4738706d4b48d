import gc
import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "meshglass.settings")

application = get_wsgi_application()

# A batch of results makes tens of thousands of short-lived objects, and by default each 700 start a collection.
gc.freeze()
gc.set_threshold(100_000)
