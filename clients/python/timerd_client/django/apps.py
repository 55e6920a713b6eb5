"""How Django knows the app."""

from django.apps import AppConfig


class TimerdConfig(AppConfig):
    """Names the app "timerd", where Django would call it "django"."""

    name = "timerd_client.django"
    label = verbose_name = "timerd"
