from django.urls import path

from envhealth import views
from envhealth.views import endpoint

app_name = "envhealth"
urlpatterns = [
    path("prompt/", endpoint(GET=views.prompt), name="prompt"),
    path("status/", endpoint(GET=views.status), name="status"),
    path("incidents/", endpoint(GET=views.incidents), name="incidents"),
    path("activity/", endpoint(GET=views.activity), name="activity"),
    path("notifications/", endpoint(GET=views.context, POST=views.notify), name="notifications"),
    path("notifications/read/", endpoint(POST=views.mark_read), name="mark_read"),
    path("messages/", endpoint(POST=views.messages), name="messages"),
    path("outcomes/", endpoint(POST=views.outcomes), name="outcomes"),
    path("mcp/", endpoint(POST=views.mcp), name="mcp"),
]
