from django import template

from habitat_site.cli import command_line

register = template.Library()
register.simple_tag(command_line, name="habitat_command")
