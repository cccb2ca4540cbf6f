"""The three tabs of Baselines: the current one with its buttons, the history, other instances."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import admin
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.text import capfirst
from django.utils.translation import gettext

from envhealth.admin import controls, display, instances, lists
from envhealth.admin.overview import OwnOverview
from envhealth.admin.revisions import RevisionAdmin
from envhealth.conf import conf
from envhealth.infra.db import never_atomic
from envhealth.infra.errors import EnvhealthError
from envhealth.models import Baseline, StoredState
from envhealth.store.status import read_status

INSTANCES_A_PAGE = 25


@admin.register(Baseline)
class BaselineAdmin(RevisionAdmin):
    def get_urls(self) -> list[URLPattern]:
        views: dict[str, Callable[[HttpRequest], HttpResponse]] = {
            "revisions": super().changelist_view,
            "instances": partial(self.guarded, self.instances_view),
            "check": self.check_view,
            "silence": self.silence_view,
            "end_silence": self.end_silence_view,
            "retire": partial(self.guarded, self.retire_view),
        }
        # With ATOMIC_REQUESTS, the request would lock the database that the tick writes to.
        return [
            path(
                f"{name}/",
                never_atomic(self.admin_site.admin_view(view)),
                name=f"envhealth_baseline_{name}",
            )
            for name, view in views.items()
        ] + super().get_urls()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """The current baseline. It needs no database, so silences work during an outage."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        return self._current_page(request)

    def instances_view(self, request: HttpRequest) -> HttpResponse:
        others = instances.others()
        page = Paginator(others, INSTANCES_A_PAGE).get_page(request.GET.get("p"))
        context = {
            "page": page,
            "page_numbers": page.paginator.get_elided_page_range(page.number),
            "can_act": self.has_act_permission(request),
        }
        return self.page(request, "baseline/instances", gettext("Other instances"), context)

    def check_view(self, request: HttpRequest) -> HttpResponse:
        return self._press(request, controls.check)

    def silence_view(self, request: HttpRequest) -> HttpResponse:
        form = controls.SilenceForm(read_status(or_database=True), request.POST)
        if request.method == "POST" and self.has_act_permission(request) and not form.is_valid():
            return self._current_page(request, form)
        return self._press(request, form.start)

    def end_silence_view(self, request: HttpRequest) -> HttpResponse:
        return self._press(request, partial(controls.end_silence, request.POST.get("serial", "")))

    def retire_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_act_permission(request):
            raise PermissionDenied
        name = lists.requested_instance(request)
        if name == conf.instance:
            raise Http404
        if name not in lists.instances_in(StoredState):  # as after a double click
            self.message_user(request, gettext("That instance is no longer in the database."))
            return redirect(self.url("baseline_instances"))
        facts = {"name": display.instance(name)}
        if request.method != "POST":
            return self.page(request, "baseline/retire", gettext("Retire %(name)s?") % facts, {})
        instances.retire(name)
        self.message_user(request, gettext("The instance %(name)s is retired.") % facts, "success")
        return redirect(self.url("baseline_instances"))

    def _current_page(
        self, request: HttpRequest, form: controls.SilenceForm | None = None
    ) -> HttpResponse:
        own = OwnOverview.read()
        context = {
            "own": own,
            "can_act": self.has_act_permission(request),
            "form": form or controls.SilenceForm(own.status),
        }
        title = capfirst(self.opts.verbose_name_plural)
        return self.page(request, "baseline/current", title, context)

    def _press(self, request: HttpRequest, action: Callable[[], controls.Reply]) -> HttpResponse:
        """Run a button's action. A GET, as after logging in again, only redirects."""
        if not self.has_act_permission(request):
            raise PermissionDenied
        if request.method != "POST":
            level, text = "info", gettext("Nothing was done yet. Press the button again.")
        else:
            try:
                level, text = action()
            except (EnvhealthError, ImproperlyConfigured) as error:
                level, text = "error", gettext("That did not work: %s") % error
        self.message_user(request, text, level)
        return redirect(self.url("baseline_changelist"))
