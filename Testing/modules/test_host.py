"""Each of these passes in Slicer too, which is what holds the host to it."""

import functools

import pytest
import qt


@pytest.fixture
def window():
    window = qt.QWidget()
    yield window
    window.deleteLater()


@pytest.mark.parametrize(
    "refused",
    [
        lambda window: qt.QLineEdit(window).text(),
        lambda window: qt.QSpinBox(window).value(),
        lambda window: qt.QComboBox(window).count(),
        lambda window: window.width(),
        lambda window: qt.QLabel(text="a", parent=window),
        lambda window: qt.QSpinBox(window).valueChanged[int],
        lambda window: qt.Qt.Checked.value,
        lambda window: qt.QTest,
        lambda window: setattr(window, "mine", 1),
        lambda window: setattr(qt.QTimer(window), "singleShot", True),
    ],
)
def test_what_pythonqt_refuses_is_refused(window, refused):
    with pytest.raises((TypeError, AttributeError, ValueError)):
        refused(window)


def test_a_partial_gets_every_argument_and_a_function_only_those_it_takes(window):
    button, calls = qt.QPushButton(window), []
    button.connect("clicked(bool)", lambda: calls.append("function"))
    button.connect("clicked(bool)", functools.partial(lambda *given: calls.append(given)))
    button.click()
    assert calls == ["function", (False,)]


def test_a_list_comes_back_as_a_tuple(window):
    combo = qt.QComboBox(window)
    combo.addItem("a", [1, 2])
    assert combo.itemData(0) == (1, 2)
