from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("envhealth", "0003_newest_notice"),
    ]

    operations = [
        migrations.CreateModel(
            name="AgentNotification",
            fields=[],
            options={
                "verbose_name": "agent's notification",
                "verbose_name_plural": "agent's notifications",
                "proxy": True,
                "default_permissions": [],
                "indexes": [],
                "constraints": [],
            },
            bases=("envhealth.notification",),
        ),
    ]
