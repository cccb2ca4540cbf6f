from django.core.signals import request_started
from django.urls import path

from envhealth.http import charset, views
from envhealth.http.endpoint import endpoint

request_started.connect(charset.drop_if_unusable)

app_name = "envhealth"
urlpatterns = [
    path("prompt/", endpoint(GET=views.prompt), name="prompt"),
    path("status/", endpoint(GET=views.status), name="status"),
    path("activity/", endpoint(GET=views.activity), name="activity"),
    path("notifications/", endpoint(GET=views.context, POST=views.notify), name="notifications"),
    path("notifications/read/", endpoint(POST=views.mark_read), name="mark_read"),
    path("messages/", endpoint(POST=views.messages), name="messages"),
    path("mcp/", endpoint(POST=views.mcp), name="mcp"),
]
