import uuid

import pytest


@pytest.fixture(params=["mysql", "mariadb"])
def either(request):
    """Like the `mysql` fixture, once for each flavor."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def set_global():
    """Changes a server's setting until the test ends."""
    changed = []

    def change(database, name, value):
        admin = database.server.admin
        changed.append((admin, name, admin.query(f"SELECT @@global.{name}")[0][0]))
        admin.execute(f"SET GLOBAL {name} = %s", [value])

    yield change
    for admin, name, value in reversed(changed):
        admin.execute(f"SET GLOBAL {name} = %s", [value])


@pytest.fixture
def account():
    """Makes an account with just these grants, and returns its URL."""
    made = []

    def make(database, *grants):
        user, password = f"user_{uuid.uuid4().hex[:8]}", "pässword-of-a-test"
        made.append((database.server.admin, user))
        database.execute(f"CREATE USER {user}@localhost IDENTIFIED BY '{password}'")
        for grant in grants:
            database.execute(f"GRANT {grant} TO {user}@localhost")
        return database.url_as(user, password)

    yield make
    for admin, user in made:
        admin.execute(f"DROP USER {user}@localhost")
