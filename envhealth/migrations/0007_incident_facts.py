from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("envhealth", "0006_one_document")]

    operations = [
        migrations.AddField(
            model_name="incident",
            name="facts",
            field=models.JSONField(db_default={}, default=dict, editable=False),
        ),
    ]
