import html
import re

from django.contrib.auth.models import Permission
from django.utils.html import strip_tags

INDEX = "/admin/envhealth/"
NOTIFICATIONS = f"{INDEX}notification/"
AGENTS = f"{INDEX}agentnotification/"
BASELINES = f"{INDEX}baseline/"
REVISIONS = f"{BASELINES}revisions/"
INSTANCES = f"{BASELINES}instances/"
INCIDENTS = f"{INDEX}incident/"
ACTIVITY = f"{INDEX}dailyactivity/"
PREVIEW = f"{NOTIFICATIONS}preview/"
CHECK = f"{BASELINES}check/"
SILENCE = f"{BASELINES}silence/"
END_SILENCE = f"{BASELINES}end_silence/"


def grant(user, *codenames):
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))


def words(markup):
    return " ".join(html.unescape(strip_tags(markup)).split())


def part(markup, element_id):
    """The words of the element with that id."""
    return words(re.search(rf'<(\w+)[^>]* id="{element_id}".*?</\1>', markup, re.DOTALL)[0])


def field(markup, name):
    """The markup of one read-only field on an object's page."""
    return re.search(rf'form-row field-{name}".*?(?=form-row|</fieldset>)', markup, re.DOTALL)[0]


def linked(markup, path):
    """The ids of the objects under that path that are linked to, in order."""
    return [int(pk) for pk in re.findall(rf'href="{path}(\d+)/change/', markup)]
