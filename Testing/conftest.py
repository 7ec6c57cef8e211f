from support.slicer_process import EXECUTABLE, IN_SLICER


def pytest_collection_modifyitems(config, items):
    """Tests that need the application run inside it, and the one that starts it runs where it is named."""
    elsewhere = [
        item
        for item in items
        if (item.get_closest_marker("application") and not IN_SLICER)
        or (item.get_closest_marker("starts_slicer") and not EXECUTABLE)
    ]
    config.hook.pytest_deselected(items=elsewhere)
    items[:] = [item for item in items if item not in elsewhere]
