"""A host's own wording of the context."""

NUMBERED = """
{% if all_clear %}Nothing to fix.{% endif %}
{% for line in conditions %}
{{ forloop.counter }}. {{ line }}
{% endfor %}
{{ ended|join:" / " }} {{ changes|join:" / " }}
{% for notice in notices %}Note {{ notice.id }} reads "{{ notice.title }}".{% endfor %}
"""


def use_context_template(settings, source):
    loaders = [("django.template.loaders.locmem.Loader", {"envhealth/prompts/context.txt": source})]
    backend = "django.template.backends.django.DjangoTemplates"
    settings.TEMPLATES = [{"BACKEND": backend, "OPTIONS": {"loaders": loaders}}]
