from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from habitat_site import views

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "envhealth"
admin.site.site_url = None

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/", include("envhealth.urls")),
    path("prompt/", views.prompt, name="prompt"),
    path("favicon.ico", views.no_icon),
]
