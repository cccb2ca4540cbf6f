INSERT INTO "envhealth_baseline" VALUES(1,'','6ab32c0d88464156bff3052fcea2c427',1,'{"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "connected", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "4-8GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}','[]','','2027-01-04 04:00:00','2027-01-04 04:00:00');
INSERT INTO "envhealth_baseline" VALUES(2,'','edf8d9640cc642cd90cebf05983f4049',2,'{"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "4-8GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}','[{"key": "redis", "before": "connected", "after": "error"}]','env-health:redis:b585ecb0032a61b2','2027-01-04 04:05:00','2027-01-04 04:05:00');
INSERT INTO "envhealth_baseline" VALUES(3,'','8d8a4f08eb854381a2af4cba4d6a3657',3,'{"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "<1GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}','[{"key": "disk_free_band", "before": "4-8GiB", "after": "<1GiB"}]','env-health:disk_free_band:7289ddbfc671767c','2027-01-04 04:10:00','2027-01-04 04:10:00');
INSERT INTO "envhealth_baseline" VALUES(4,'','e8efcaa71c244301be5dddbb96a447d2',4,'{"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "2", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "<1GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}','[{"key": "hub_version", "before": "1.0.0", "after": "2"}]','','2027-01-04 04:15:00','2027-01-04 04:15:00');
INSERT INTO "envhealth_notification" VALUES(1,'','user','','Redis is unreachable','Redis: connected → error','critical','{"changes": [{"key": "redis", "before": "connected", "after": "error", "severity": "critical", "unstable": false, "reading": null, "cause": "", "steps": [{"at": 1799035500, "before": "connected", "after": "error", "severity": "critical"}]}], "markers": {"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "4-8GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}}','system','env-health:redis:b585ecb0032a61b2','2027-01-04 04:05:00',NULL);
INSERT INTO "envhealth_notification" VALUES(2,'','agent','','Redis is unreachable','Redis: connected → error','critical','{"changes": [{"key": "redis", "before": "connected", "after": "error", "severity": "critical", "unstable": false, "reading": null, "cause": "", "steps": [{"at": 1799035500, "before": "connected", "after": "error", "severity": "critical"}]}], "markers": {"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "4-8GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}}','system','env-health:redis:b585ecb0032a61b2','2027-01-04 04:05:00',NULL);
INSERT INTO "envhealth_notification" VALUES(3,'','user','','Free disk fell to <1GiB (700 MiB left)','Free disk: 4-8GiB → <1GiB (700 MiB left)','critical','{"changes": [{"key": "disk_free_band", "before": "4-8GiB", "after": "<1GiB", "severity": "critical", "unstable": false, "reading": 734003200, "cause": "", "steps": [{"at": 1799035800, "before": "4-8GiB", "after": "<1GiB", "severity": "critical", "reading": 734003200}]}], "markers": {"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "<1GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}}','system','env-health:disk_free_band:7289ddbfc671767c','2027-01-04 04:10:00',NULL);
INSERT INTO "envhealth_notification" VALUES(4,'','agent','','Free disk fell to <1GiB (700 MiB left)','Free disk: 4-8GiB → <1GiB (700 MiB left)','critical','{"changes": [{"key": "disk_free_band", "before": "4-8GiB", "after": "<1GiB", "severity": "critical", "unstable": false, "reading": 734003200, "cause": "", "steps": [{"at": 1799035800, "before": "4-8GiB", "after": "<1GiB", "severity": "critical", "reading": 734003200}]}], "markers": {"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": 3, "mcp_servers": 3, "disk_free_band": "<1GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}}','system','env-health:disk_free_band:7289ddbfc671767c','2027-01-04 04:10:00',NULL);
INSERT INTO "envhealth_snapshot" VALUES(1,'','2027-01-04','c','env-health-baseline',15,'<env_health>
Your environment. This is a snapshot, not a live reading: later changes arrive as notifications, which take precedence.
As of 2027-01-04 12:05 +08:00:
- Host: habitat-1
- OS: linux 6.1.0
- Time zone: Asia/Shanghai (local UTC+08:00)
- Version: 1.0.0
- Habitat started: 2027-01-04T07:00:00+08:00
- PostgreSQL: connected
- Redis: error
- Memory (RSS): 0-512MiB
- MCP connections: 3
- MCP servers: 3
- Free disk: 4-8GiB
- Disk outlook: steady
- Memory limit in use: <90%
- HOME storage: ok
</env_health>','{"values": {"hostname": "habitat-1", "os": "linux 6.1.0", "timezone": "Asia/Shanghai (local UTC+08:00)", "hub_version": "1.0.0", "boot_started_at": "2027-01-04T07:00:00+08:00", "postgres": "connected", "redis": "error", "rss_band": "0-512MiB", "mcp_connected": "3", "mcp_servers": "3", "disk_free_band": "4-8GiB", "disk_outlook": "steady", "memory_limit_band": "<90%", "home_storage": "ok"}, "ranges": {}}');
INSERT INTO "envhealth_snapshot" VALUES(2,'','2027-01-04','c','user-activity-stats',16,'<user_activity>
The user''s activity by calendar day in Asia/Shanghai, counted at 2027-01-04 12:05 +08:00. Later messages are not included, so today is incomplete.
Each line: new conversations / older conversations continued / user messages.
- Today: 0 / 0 / 0
- Yesterday: 0 / 0 / 0
- Day before yesterday: 0 / 0 / 0
- Last 7 days: 0 / 0 / 0
- Last 30 days: 0 / 0 / 0
- Last 90 days: 0 / 0 / 0
- Last 365 days: 0 / 0 / 0
</user_activity>',NULL);
