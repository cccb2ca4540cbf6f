"""A host's own chat tables, named unlike ours."""

from django.db import models


class Thread(models.Model):
    purpose = models.CharField(max_length=20)

    def __str__(self):
        return self.purpose


class Line(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE)
    author = models.CharField(max_length=20)
    sent = models.DateTimeField()

    class Meta:
        ordering = ["sent"]

    def __str__(self):
        return self.author
