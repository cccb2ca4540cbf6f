from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("envhealth", "0002_turns"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(
                condition=models.Q(("source_kind", "system")),
                fields=["instance", "-id"],
                name="envhealth_notification_ticks",
            ),
        ),
    ]
