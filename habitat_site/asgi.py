from django.core.asgi import get_asgi_application

from habitat_site.startup import start_habitat

start_habitat()
application = get_asgi_application()
