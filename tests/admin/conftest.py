from contextlib import contextmanager

import pytest


@pytest.fixture
def page(admin_client):
    def get(path):
        response = admin_client.get(path)
        assert response.status_code == 200
        return response.text

    return get


@pytest.fixture
def press(admin_client):
    """Posts a form, and returns the messages on the next page."""

    def post(path, **data):
        response = admin_client.post(path, data, follow=True)
        return " ".join(map(str, response.context["messages"]))

    return post


@pytest.fixture
def elsewhere(configure, tmp_path, settings):
    """Inside the block, everything is done as another instance, with a HOME of its own."""

    @contextmanager
    def as_instance(name="east", **values):
        own = settings.ENVHEALTH
        configure(INSTANCE=name, HOME=tmp_path / "elsewhere", **values)
        yield
        settings.ENVHEALTH = own

    return as_instance
