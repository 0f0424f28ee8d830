"""Runs pyiceberg's catalog tests on the server at a URI, with a token.

`tests` is the folder from pyiceberg's source release, which is on the path.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from pyiceberg.catalog.rest import RestCatalog

FILES = ["test_catalog.py", "test_rest_catalog.py"]
# The last two would go to a fixed port, so all are given our server.
OUR_FIXTURES = ["rest_test_catalog", "rest_catalog", "session_catalog"]


class OnOurServer:
    def __init__(self, uri, token):
        self.settings = {
            "uri": uri,
            "token": token,
            "supports_slash_in_identifier": "true",
        }

    def pytest_collection_modifyitems(self, items):
        def is_ours(test):
            cases = ("[rest_test_catalog]", "[session_catalog]", "_view", "_views")
            return test.name.endswith(cases)

        items[:] = filter(is_ours, items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef, request):
        if fixturedef.argname not in OUR_FIXTURES:
            return None
        catalog = RestCatalog("ours", **self.settings)
        fixturedef.cached_result = (catalog, fixturedef.cache_key(request), None)
        return catalog


if __name__ == "__main__":
    folder = Path(find_spec("tests.conftest").origin).parent
    options = ["-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    tests = [str(folder / "integration" / name) for name in FILES]
    sys.exit(pytest.main(options + tests, [OnOurServer(*sys.argv[1:])]))
