from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """These shaders are other people's, and Apple's compiler warns about some of them too."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.filterwarnings("ignore::anymetal.CompileWarning"))
