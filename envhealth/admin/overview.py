"""The answer to "is all well?", for the top of a page."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, Self

from django.db.models import Count, F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext, ngettext

from envhealth.admin import display, instances, trouble
from envhealth.admin.instances import TONES, Overview
from envhealth.admin.lists import COUNT_AHEAD
from envhealth.conf import conf
from envhealth.core.phrases import Sentence
from envhealth.infra import clock
from envhealth.models import Incident, Notification
from envhealth.store.report import blindness_warnings
from envhealth.store.status import read_status
from envhealth.words.grammar import sentence

MAX_LISTED = 3
MAX_RECENT = 5


@dataclass(frozen=True)
class Line:
    """One thing that needs attention."""

    level: str
    gist: str
    text: str = ""  # with its details, as HTML
    elsewhere: str = ""  # the name of its instance, if that is another
    notice_id: int | None = None
    runs: str = ""  # of a job
    last_tick: str = ""  # of another instance

    @property
    def badge(self) -> str:
        return display.badge(self.level)


@dataclass(frozen=True)
class Section:
    """One source of trouble. `lines` are the worst few of `count`."""

    kind: Literal["own", "notices", "elsewhere", "database"]
    tone: str
    heading: str
    lines: list[Line]
    count: int

    @property
    def left_out(self) -> int:
        return self.count - len(self.lines)


class OwnOverview(Overview):
    """This instance's status, and what else the database has that needs attention."""

    @classmethod
    def read(cls) -> Self:
        return cls(conf.instance, read_status(or_database=True))

    @cached_property
    def sections(self) -> list[Section]:
        """The worst is first, and gives the page its heading and its colour."""
        lines = [_line_of_finding(finding) for finding in self.findings]
        own = Section("own", self.tone, self.heading, lines[:MAX_LISTED], len(lines))
        found = [self._alarms(), self._elsewhere(), self._failed_query()]
        others = [section for section in found if section]
        if self.verdict == "well":
            sections = others or [own]
        elif self.verdict == "doubt":  # among equals, what is known to be wrong comes first
            sections = [*others, own]
        else:
            sections = [own, *others]
        return sorted(sections, key=lambda section: TONES.index(section.tone))

    def _alarms(self) -> Section | None:
        """The unread alarms from any instance's host. No marker stands for them."""
        rows = _unread().filter(source_kind="host", severity_rank__gt=0)
        by_rank = rows.values_list("severity_rank").annotate(Count("pk"))
        counts = self._query(lambda: dict(by_rank))
        if not counts:
            return None
        ranked = rows.order_by("-severity_rank", "-id").only("title", "severity", "instance")
        listed = self._query(lambda: list(ranked[:MAX_LISTED]))
        if not listed:
            return None

        count, level = counts[max(counts)], listed[0].severity
        if level == "critical":
            text = ngettext(
                "%(count)s critical notice is unread",
                "%(count)s critical notices are unread",
                count,
            )
        else:
            text = ngettext("%(count)s warning is unread", "%(count)s warnings are unread", count)
        lines = [_line_of_notice(row) for row in listed]
        return Section("notices", level, text % {"count": count}, lines, sum(counts.values()))

    def _elsewhere(self) -> Section | None:
        troubled = [other for other in self._query(instances.others) or [] if other.tone != "well"]
        if not troubled:
            return None
        lines = [line for other in troubled for line in _lines_of_instance(other)]
        lines.sort(key=lambda line: TONES.index(line.level))
        heading = gettext("Another instance has trouble")
        if len(troubled) > 1:
            heading = gettext("%d other instances have trouble") % len(troubled)
        return Section("elsewhere", lines[0].level, heading, lines[:MAX_LISTED], len(lines))

    def _failed_query(self) -> Section | None:
        """Without the notices and the other instances, nobody can say that all is well."""
        if not self.database_error:
            return None
        line = Line("warning", self.database_error, display.prose(self.database_error))
        return Section("database", "warning", gettext("The database gave an error"), [line], 1)

    @cached_property
    def blindness(self) -> list[str]:
        return blindness_warnings(self.status.state)

    @cached_property
    def unread(self) -> int | None:
        """The person's unread notices, up to one past the limit. None if that cannot be read."""
        return self._query(_unread().values("pk")[: COUNT_AHEAD + 1].count)

    @property
    def unread_over(self) -> int | None:
        """The limit, if there are more unread notices than that."""
        return COUNT_AHEAD if (self.unread or 0) > COUNT_AHEAD else None

    @cached_property
    def ended_lately(self) -> int:
        """How many incidents ended in the last 24 hours."""
        return self._query(_ended_lately().count) or 0

    @property
    def recent_left_out(self) -> int:
        return max(0, self.ended_lately - MAX_RECENT)

    @cached_property
    def recent(self) -> list[dict[str, Any]]:
        """Those that ended lately, the worst and then the longest first. Or else the last one."""
        if self.ended_lately:
            by_weight = _ended_lately().order_by("level", F("started_at") - F("ended_at"), "-id")
            rows = by_weight[:MAX_RECENT]
        else:
            rows = Incident.objects.own().exclude(ended_at=None).order_by("-ended_at", "-id")[:1]
        return [
            {
                "id": row.pk,
                "badge": display.badge(row.level),
                "sentence": trouble.story(row, self.status, clock.today()),
            }
            for row in self._query(lambda: list(rows)) or []
        ]


def _line_of_finding(finding: trouble.Finding, elsewhere: str = "") -> Line:
    said = finding.undated_sentence
    return Line(
        finding.trouble.level, said.gist, display.sentence(said), elsewhere, runs=finding.runs
    )


def _line_of_notice(row: Notification) -> Line:
    elsewhere = "" if row.instance == conf.instance else display.instance(row.instance)
    return Line(row.severity, row.title, elsewhere=elsewhere, notice_id=row.pk)


def _lines_of_instance(other: Overview) -> list[Line]:
    lines = [_line_of_finding(finding, other.name) for finding in other.findings]
    if other.verdict == "trouble":
        return lines
    # No marker shows that its ticks have stopped, or that they have a problem.
    said = Sentence(other.heading, sentence(other.heading))
    last_tick = other.last_tick if other.status.checked_at else ""
    whole = Line("warning", said.gist, display.sentence(said), other.name, last_tick=last_tick)
    return [whole, *lines]


def _unread() -> QuerySet[Notification]:
    """Of every instance, as in the list of notices."""
    return Notification.objects.filter(recipient_kind="user", read_at=None)


def _ended_lately() -> QuerySet[Incident]:
    return Incident.objects.own().filter(ended_at__gte=timezone.now() - timedelta(days=1))
