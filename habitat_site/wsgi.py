from django.core.wsgi import get_wsgi_application

from habitat_site.startup import start_habitat

start_habitat()
application = get_wsgi_application()
