import pytest


@pytest.fixture
def page(admin_client):
    def get(path):
        response = admin_client.get(path)
        assert response.status_code == 200
        return response.text

    return get
