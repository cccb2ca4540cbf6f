"""Data for the benchmarks, generated inside PostgreSQL from a fixed seed."""

from functools import cache

from django.conf import settings
from django.core.management import call_command
from django.db import connections

# Every row is unread, which is the hardest case, and every other one is the agent's.
INBOX = """
INSERT INTO envhealth_notification
    (instance, recipient_kind, recipient_id, title, body, severity, payload, source_kind,
     source_ref, created_at)
SELECT '', (ARRAY['user', 'agent'])[n %% 2 + 1], '', 'Redis is unreachable',
    'Redis: connected → error', (ARRAY['info', 'warning', 'critical'])[n / 2 %% 3 + 1],
    '{"changes": [{"key": "redis", "before": "connected", "after": "error"}]}', 'system',
    'env-health:redis:' || md5((n / 2)::text), now() - (%(size)s - n) * interval '30 seconds'
FROM generate_series(1, %(size)s) n
"""

# All are closed. They are 20 minutes apart, so 10,000 reach back further than the timeline does.
INCIDENTS = """
INSERT INTO envhealth_incident
    (instance, identity, key, level, value, cause, started_at, ended_at, occurrence, was_unstable)
SELECT '', md5(n::text), (ARRAY['redis', 'postgres', 'home_storage'])[n %% 3 + 1], 'critical',
    '"error"', 'Connection refused', began, began + interval '10 minutes', 1, false
FROM generate_series(1, %(size)s) n,
    LATERAL (SELECT now() - (%(size)s - n + 1) * interval '20 minutes' AS began) times
"""

# 100,000 conversations of 20 messages, half of them the user's. One in ten is debug or cron, and
# one in ten of the rest lasts up to 60 days, where the others last up to two.
PLAIN_TABLES = """
SELECT setseed(0.5);
CREATE TABLE conversation AS
SELECT n AS id, CASE n % 20 WHEN 0 THEN 'debug' WHEN 1 THEN 'cron' ELSE 'chat' END AS kind,
    now() - random() * interval '400 days' AS opened_at,
    CASE WHEN random() < 0.1 THEN interval '60 days' ELSE interval '2 days' END AS life
FROM generate_series(1, 100000) n;
CREATE TABLE message AS
SELECT id AS conversation_id, (ARRAY['user', 'agent'])[n % 2 + 1] AS role,
    opened_at + sign(n) * random() * least(life, now() - opened_at) AS at
FROM conversation, generate_series(0, 19) n ORDER BY at;
ALTER TABLE conversation ADD PRIMARY KEY (id);
CREATE INDEX ON message (at);
CREATE INDEX ON message (conversation_id);
"""

# What record_messages() would store for the same messages.
OUR_TABLES = """
INSERT INTO envhealth_conversation (id, instance, key, kind)
SELECT id, '', id::text, kind FROM conversation;
INSERT INTO envhealth_message (instance, conversation_id, at, digest)
SELECT '', id, at, gen_random_uuid()
FROM message JOIN conversation ON conversation_id = id AND role = 'user' AND kind = 'chat';
"""


def create_databases(postgres):
    postgres.sql("CREATE DATABASE habitat")
    call_command("migrate", verbosity=0)
    connections.close_all()
    for size in settings.INBOX_SIZES:
        postgres.sql(f"CREATE DATABASE inbox{size} TEMPLATE habitat")


@cache
def inbox(size):
    """The alias of a database with that many notifications."""
    _load(f"inbox{size}", INBOX, {"size": size})
    return f"inbox{size}"


def incidents(alias, size):
    _load(alias, INCIDENTS, {"size": size})


def activity():
    _load("default", PLAIN_TABLES + OUR_TABLES)


def _load(alias, statements, parameters=None):
    with connections[alias].cursor() as cursor:
        cursor.execute(statements, parameters)
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")


def expired_snapshots(count):
    with connections["default"].cursor() as cursor:
        cursor.execute(
            """INSERT INTO envhealth_snapshot (instance, day, conversation, section, "order", text)
            SELECT '', '2020-01-01', n::text, 'env-health-baseline', 15, repeat('x', 600)
            FROM generate_series(1, %s) n""",
            [count],
        )
