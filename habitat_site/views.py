from django.contrib.admin.views.decorators import staff_member_required
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import translation
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from envhealth.conf import conf
from envhealth.infra.errors import InvalidInputError
from envhealth.views import parameters

PLAIN = "text/plain; charset=utf-8"


@never_cache
@require_safe
@staff_member_required
@permission_required("envhealth.view_notification", raise_exception=True)
def prompt(request: HttpRequest) -> HttpResponse:
    """A complete example prompt, built from the template tags."""
    try:
        context = {"conversation": None, "public": False}
        context |= parameters(request, *context)
        with translation.override(conf.language):
            return render(request, "prompt.txt", context, content_type=PLAIN)
    except InvalidInputError as error:
        return HttpResponse(f"{error}\n", status=400, content_type=PLAIN)


def no_icon(request: HttpRequest) -> HttpResponse:
    return HttpResponse(status=204)
