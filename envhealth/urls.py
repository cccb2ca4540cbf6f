from django.urls import path

from envhealth.http import views

app_name = "envhealth"
urlpatterns = [
    path("prompt/", views.prompt, name="prompt"),
    path("notifications/", views.notifications, name="notifications"),
    path("notifications/read/", views.mark_read, name="mark_read"),
    path("messages/", views.messages, name="messages"),
    path("mcp/", views.mcp, name="mcp"),
]
